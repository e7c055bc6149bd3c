behaviors:
  Ball:
    trainer_type: sac
    max_steps: 50000
    time_horizon: 128
    hyperparameters: {batch_size: 64, steps_per_update: 10, init_entcoef: 0.1, learning_rate: 0.0005}
    network_settings: {normalize: true, hidden_units: 64}
