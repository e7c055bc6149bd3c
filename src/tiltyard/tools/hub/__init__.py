"""Sharing a run on the Hugging Face Hub."""
