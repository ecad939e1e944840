"""Who speaks to the bot: a script, or a model."""
