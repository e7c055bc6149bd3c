"""A training run: the loop that joins games to learners."""
