"""`tiltyard report`: runs as one HTML page."""
