"""The kinds of bot that can be tested."""
