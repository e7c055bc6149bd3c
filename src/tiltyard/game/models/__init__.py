"""Reading and running exported models."""
