"""The configuration files and flags of earlier releases of ML-Agents."""
