"""The wrappers of ML-Agents 1.1.0, for Gym and PettingZoo.

Scripts for ML-Agents call `reset()` with no arguments, and get the values of those libraries' old
releases. Today's libraries give `reset` a `seed` or `options`. Then they get today's values.
"""
