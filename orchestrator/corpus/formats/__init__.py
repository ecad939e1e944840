"""Other tools' test files, translated into native entries that keep their lines."""
