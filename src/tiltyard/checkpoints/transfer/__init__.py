"""Carrying a checkpoint into a game whose observations or actions have changed."""
