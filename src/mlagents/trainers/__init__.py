"""See `stats` and `settings`."""

__version__ = "1.1.0"  # of the interface
