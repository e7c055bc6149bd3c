behaviors:
  Sorter:
    trainer_type: ppo
    max_steps: 500000
    time_horizon: 64
    summary_freq: 25000
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.0005
      beta: 0.005
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.9
environment_parameters:
  tiles:
    curriculum:
    - name: 2 tiles
      value: 2
      completion_criteria:
        behavior: Sorter
        threshold: 0.8
        min_lesson_length: 200
    - name: 3 tiles
      value: 3
      completion_criteria:
        behavior: Sorter
        threshold: 0.8
        min_lesson_length: 200
    - name: 4 tiles
      value: 4
      completion_criteria:
        behavior: Sorter
        threshold: 0.8
        min_lesson_length: 200
    - name: 6 tiles
      value: 6
