"""Pure verdicts on a reply."""
