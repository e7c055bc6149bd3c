"""Numbers that a trainer and a game agree on. It imports nothing, so that `--help` stays quick."""

EDITOR_PORT = 5004
FLOAT32_MAX = 3.4e38  # beyond it a number becomes infinite on the wire
