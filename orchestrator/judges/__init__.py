"""Models that judge a conversation: what each is asked, and how its answer is read."""
