"""Starting a run, reading demonstrations, and the base of statistics plug-ins."""

__version__ = "1.1.0"  # of the interface
