behaviors:
  Grid:
    trainer_type: ppo
    max_steps: 300000
    time_horizon: 64
    summary_freq: 15000
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.0005
      beta: 0.02
      lambd: 0.7
    network_settings:
      hidden_units: 48
      num_layers: 2
      vis_encode_type: simple
      goal_conditioning_type: hyper
    reward_signals:
      extrinsic:
        gamma: 0.8
