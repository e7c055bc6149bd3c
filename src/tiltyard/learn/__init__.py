"""Acting, experience and the learning algorithms."""
