"""Reward signals besides the game's own: curiosity, RND and GAIL."""
