"""Sensors: what agents observe."""
