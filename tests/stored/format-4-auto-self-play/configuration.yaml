# Tiltyard 0.1.0, run folder format 1
default_settings:
  trainer_type: auto
  hyperparameters:
    batch_size: 0
    buffer_size: 2000
    learning_rate: 0.001
    learning_rate_schedule: linear
    steps_per_update: 0.0
    fill_idle_time: false
    buffer_init_steps: 0
    n_steps: 0
    tau: 0.0
    critic_units: 16
  checkpoint_interval: 500000
  network_settings:
    normalize: true
    hidden_units: 16
    num_layers: 2
    vis_encode_type: simple
    memory: null
    goal_conditioning_type: hyper
    deterministic: false
  reward_signals:
    extrinsic:
      gamma: 0.99
      strength: 1.0
      network_settings:
        normalize: false
        hidden_units: 128
        num_layers: 2
        vis_encode_type: simple
        memory: null
        goal_conditioning_type: hyper
        deterministic: false
  init_path: null
  keep_checkpoints: 1
  even_checkpoints: false
  max_steps: 1500
  time_horizon: 64
  summary_freq: 2000
  threaded: true
  self_play:
    save_steps: 600
    team_change: 1000
    swap_steps: 250
    window: 20
    play_against_latest_model_ratio: 0.8
    initial_elo: 1200.0
  behavioral_cloning: null
behaviors: {}
env_settings:
  env_path: kuhn:make
  env_args: null
  base_port: 5005
  num_envs: 1
  num_areas: 1
  timeout_wait: 60
  seed: 1
  max_lifetime_restarts: 10
  restarts_rate_limit_n: 1
  restarts_rate_limit_period_s: 60
engine_settings:
  width: 84
  height: 84
  quality_level: 5
  time_scale: 20.0
  target_frame_rate: -1
  capture_frame_rate: 60
  no_graphics: false
  no_graphics_monitor: false
environment_parameters: null
checkpoint_settings:
  run_id: stored
  initialize_from: null
  load_model: false
  resume: false
  force: false
  train_model: false
  inference: false
  results_dir: results
torch_settings:
  device: null
debug: false
