"""Demonstrations as arrays: read, change and write `.demo` files."""

from tiltyard.wire.demo_data import Demo, join, read, write

__all__ = ["Demo", "join", "read", "write"]
