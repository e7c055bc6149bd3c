"""Reward signals that are learned: curiosity, RND and GAIL."""
