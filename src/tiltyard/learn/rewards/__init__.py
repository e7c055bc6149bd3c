"""Reward signals that are state: curiosity, RND and GAIL."""
