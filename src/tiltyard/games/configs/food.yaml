behaviors:
  Food:
    trainer_type: ppo
    max_steps: 300000
    time_horizon: 64
    summary_freq: 15000
    hyperparameters:
      batch_size: 256
      buffer_size: 4096
      learning_rate: 0.001
      beta: 0.001
    network_settings:
      hidden_units: 128
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
