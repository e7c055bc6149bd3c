behaviors:
  Maze:
    trainer_type: ppo
    max_steps: 500000
    time_horizon: 64
    summary_freq: 25000
    hyperparameters:
      batch_size: 128
      buffer_size: 2048
      learning_rate: 0.001
      beta: 0.01
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.98
      curiosity:
        gamma: 0.98
        strength: 0.05
