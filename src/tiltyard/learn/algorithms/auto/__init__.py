"""`trainer_type: auto`: an off-policy actor-critic that needs few steps and no tuning."""
