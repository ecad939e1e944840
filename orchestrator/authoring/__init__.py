"""Writing scenarios: from a chat, from flags or from a log; their variants and their schemas."""
