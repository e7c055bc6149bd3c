"""The sensors, which produce an agent's observations. Each derives from `base.Sensor`."""
