"""The run folder: saving a run, and restoring it."""
