behaviors:
  Echo:
    trainer_type: ppo
    max_steps: 60000
    time_horizon: 64
    summary_freq: 3000
    hyperparameters:
      batch_size: 64
      buffer_size: 512
      learning_rate: 0.003
      beta: 0
    network_settings:
      hidden_units: 32
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.9
