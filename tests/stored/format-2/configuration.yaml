# Tiltyard 0.1.0, run folder format 1
default_settings:
  trainer_type: sac
  hyperparameters:
    batch_size: 32
    buffer_size: 128
    learning_rate: 0.003
    learning_rate_schedule: constant
    buffer_init_steps: 0
    tau: 0.005
    steps_per_update: 8.0
    save_replay_buffer: true
    init_entcoef: 1.0
    reward_signal_steps_per_update: 8.0
  checkpoint_interval: 300
  network_settings:
    normalize: true
    hidden_units: 2
    num_layers: 1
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
  keep_checkpoints: 5
  even_checkpoints: false
  max_steps: 500
  time_horizon: 16
  summary_freq: 250
  threaded: false
  self_play:
    save_steps: 100
    team_change: 300
    swap_steps: 70
    window: 2
    play_against_latest_model_ratio: 0.5
    initial_elo: 1200.0
  behavioral_cloning: null
behaviors: {}
env_settings:
  env_path: null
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
environment_parameters:
  level:
    curriculum:
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 0.0
      name: '0'
      completion_criteria:
        behavior: Duel
        measure: reward
        min_lesson_length: 200
        signal_smoothing: true
        threshold: -100.0
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 1.0
      name: '1'
      completion_criteria:
        behavior: Duel
        measure: reward
        min_lesson_length: 200
        signal_smoothing: true
        threshold: -100.0
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 2.0
      name: '2'
      completion_criteria:
        behavior: Duel
        measure: reward
        min_lesson_length: 200
        signal_smoothing: true
        threshold: -100.0
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 3.0
      name: '3'
      completion_criteria:
        behavior: Duel
        measure: reward
        min_lesson_length: 200
        signal_smoothing: true
        threshold: -100.0
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 4.0
      name: '4'
      completion_criteria:
        behavior: Duel
        measure: reward
        min_lesson_length: 200
        signal_smoothing: true
        threshold: -100.0
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 5.0
      name: '5'
      completion_criteria:
        behavior: Duel
        measure: reward
        min_lesson_length: 200
        signal_smoothing: true
        threshold: -100.0
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 6.0
      name: '6'
      completion_criteria:
        behavior: Duel
        measure: reward
        min_lesson_length: 200
        signal_smoothing: true
        threshold: -100.0
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 7.0
      name: '7'
      completion_criteria:
        behavior: Duel
        measure: reward
        min_lesson_length: 200
        signal_smoothing: true
        threshold: -100.0
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 8.0
      name: '8'
      completion_criteria:
        behavior: Duel
        measure: reward
        min_lesson_length: 200
        signal_smoothing: true
        threshold: -100.0
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 9.0
      name: z
      completion_criteria: null
checkpoint_settings:
  run_id: ppo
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
