behaviors:
  Food:
    max_steps: 150000
    summary_freq: 15000
    hyperparameters: {batch_size: 256, buffer_size: 2048, learning_rate: 0.001}
    network_settings:
      hidden_units: 64
      encoders:
        RayPerceptionSensor:
          use: own_parts.py:RayConv
          options: {tags: 2, channels: 16}
    reward_signals:
      extrinsic: {gamma: 0.95}
      surprise: {use: "own_parts.py:Surprise", strength: 0.02, gamma: 0.95}
