"""A run whose games are played on a Ray cluster. See docs/cluster.md."""
