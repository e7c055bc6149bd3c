"""The commands around training: play, record, report, sweep and check."""
