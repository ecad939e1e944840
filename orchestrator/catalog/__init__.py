"""The frozen catalog: its rows, its fingerprint, and the rows that a turn is about."""
