"""The functions of `tiltyard` that use a trained model: `load`, `evaluate` and `film`."""
