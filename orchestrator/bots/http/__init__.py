"""A bot behind an HTTP API."""
