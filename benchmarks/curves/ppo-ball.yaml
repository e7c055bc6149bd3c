behaviors:
  Ball:
    trainer_type: ppo
    max_steps: 50000
    time_horizon: 128
    hyperparameters: {batch_size: 128, buffer_size: 2048, num_epoch: 4, learning_rate: 0.001}
    network_settings: {normalize: true, hidden_units: 64}
    reward_signals:
      extrinsic: {gamma: 0.98}
