# Short on purpose: once every episode is perfect the advantages are noise, and PPO drifts.
behaviors:
  Ball:
    trainer_type: ppo
    max_steps: 80000
    time_horizon: 128
    summary_freq: 10000
    hyperparameters:
      batch_size: 128
      buffer_size: 2048
      num_epoch: 4
      learning_rate: 0.001
      beta: 0.005
      lambd: 0.95
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.98
