"""The loopback server between a bot and its provider."""
