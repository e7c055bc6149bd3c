"""A training run: joins games to learners, and keeps the results."""
