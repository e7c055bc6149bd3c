"""The checkpoints and run folders of ML-Agents."""
