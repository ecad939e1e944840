"""A phone shop's support bot."""
