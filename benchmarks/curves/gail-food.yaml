behaviors:
  Food:
    trainer_type: ppo
    max_steps: 40000
    hyperparameters: {batch_size: 128, buffer_size: 1024, learning_rate: 0.001}
    reward_signals:
      gail: {demo_path: Demonstrations, gamma: 0.9, use_actions: true}
