"""Scoring the models of a run: which is the best, when to stop, and what it came to."""
