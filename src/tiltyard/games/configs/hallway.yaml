behaviors:
  Hallway:
    trainer_type: ppo
    max_steps: 60000
    time_horizon: 64
    summary_freq: 5000
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.001
      beta: 0.02
    network_settings:
      hidden_units: 64
      num_layers: 1
      memory:
        sequence_length: 16
        memory_size: 32
    reward_signals:
      extrinsic:
        gamma: 0.95
