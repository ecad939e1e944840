"""The messaging platforms that a run plays for a bot behind a webhook."""
