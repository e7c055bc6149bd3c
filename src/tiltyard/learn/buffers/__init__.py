"""Where steps are kept until they are learned from."""
