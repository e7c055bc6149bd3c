"""`tiltyard sweep`: a search for good settings. See docs/tuning.md."""
