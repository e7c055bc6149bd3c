behaviors:
  Escape:
    trainer_type: poca
    max_steps: 400000
    time_horizon: 64
    summary_freq: 20000
    hyperparameters:
      batch_size: 256
      buffer_size: 4096
      learning_rate: 0.001
      beta: 0.005
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.97
