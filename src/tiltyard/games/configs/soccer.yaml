behaviors:
  Soccer:
    trainer_type: poca
    max_steps: 3000000
    time_horizon: 200
    summary_freq: 150000
    hyperparameters:
      batch_size: 512
      buffer_size: 8192
      learning_rate: 0.0005
      beta: 0.005
    network_settings:
      hidden_units: 128
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
    self_play:
      save_steps: 30000
      team_change: 150000
      swap_steps: 5000
