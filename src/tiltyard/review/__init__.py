"""What comes after a run, or around several: evaluating, watching, reporting and tuning."""
