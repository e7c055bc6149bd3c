"""Statistics of a run, and where they are shown."""
