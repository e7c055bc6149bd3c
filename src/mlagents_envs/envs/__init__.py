"""The wrappers of ML-Agents 1.1.0, in the old styles of Gym and PettingZoo.

For today's interfaces use `tiltyard.adapters`.
"""
