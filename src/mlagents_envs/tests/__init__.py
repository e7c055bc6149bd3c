"""The one helper of ML-Agents' tests that its test games import."""
