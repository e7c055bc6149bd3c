"""The modules `stats` and `settings` of the ML-Agents trainer, for statistics plug-ins."""

__version__ = "1.1.0"  # of the interface
