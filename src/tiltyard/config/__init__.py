"""Settings: their schema, and how a file and flags become one checked `RunOptions`."""
