"""The few names of the ML-Agents trainer that statistics plug-ins import."""
