behaviors:
  Escape:
    trainer_type: poca
    max_steps: 200000
    hyperparameters: {batch_size: 256, buffer_size: 2048, learning_rate: 0.001}
    network_settings: {hidden_units: 64}
    reward_signals:
      extrinsic: {gamma: 0.97}
