# With self-play alone it gets ever better against itself, but still loses to the script.
behaviors:
  Soccer:
    trainer_type: poca
    max_steps: 2000000
    time_horizon: 64
    summary_freq: 100000
    checkpoint_interval: 200000
    keep_checkpoints: 0
    hyperparameters:
      batch_size: 256
      buffer_size: 4096
      learning_rate: 0.0015
      beta: 0.001
      lambd: 0.9
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.96
    self_play:
      save_steps: 30000
      team_change: 10000000  # never: the sides are alike, and only team 0 meets the script
      swap_steps: 5000
env_settings:
  num_areas: 16
environment_parameters:
  sparring: 0.6
  coaching:
    curriculum:
    - name: Chase the ball
      value: 0.3
      completion_criteria:
        behavior: Soccer
        measure: progress
        threshold: 0.15
    - name: Score goals
      value: 0.08
