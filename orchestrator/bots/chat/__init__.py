"""The built-in bot: a system prompt and tools, with no code."""
