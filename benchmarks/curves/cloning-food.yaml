behaviors:
  Food:
    trainer_type: ppo
    max_steps: 50000
    hyperparameters: {batch_size: 256, buffer_size: 2048, learning_rate: 0.001, beta: 0.001}
    reward_signals:
      extrinsic: {gamma: 0.95}
    behavioral_cloning: {demo_path: Demonstrations, strength: 0.5}
