# Self-play alone needs millions of steps to beat the script, so some pitches spar with that.
# Those games count towards the rating too, which therefore falls at first.
# POCA also learns here, but still loses to the script after twice as many steps.
behaviors:
  Soccer:
    trainer_type: sac
    max_steps: 600000
    summary_freq: 30000
    checkpoint_interval: 60000
    keep_checkpoints: 0
    hyperparameters:
      batch_size: 256
      buffer_size: 300000
      steps_per_update: 16
      learning_rate: 0.001
      tau: 0.02
      init_entcoef: 0.02
    network_settings:
      normalize: true
      hidden_units: 96
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.96
    self_play:
      save_steps: 30000
      swap_steps: 5000
      team_change: 10000000  # never: the sides are alike, and only team 0 meets the script
env_settings:
  num_areas: 16
environment_parameters:
  sparring: 0.6
  coaching: 0.1
