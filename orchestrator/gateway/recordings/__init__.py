"""Recorded replies: what names one, where it is kept, and why a call missed."""
