"""Reading users' files into typed values, with a file and line for each error."""
