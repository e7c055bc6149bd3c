behaviors:
  Maze:
    trainer_type: ppo
    max_steps: 80000
    hyperparameters: {batch_size: 128, buffer_size: 1024, learning_rate: 0.001}
    network_settings: {hidden_units: 64}
    reward_signals:
      extrinsic: {gamma: 0.98}
      gail: {demo_path: Demonstrations, gamma: 0.9, strength: 0.02, use_actions: true}
