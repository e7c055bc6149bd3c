# The tasks of steps.py. `score` was fixed before any trainer was run; for a built-in game it is the
# solved score. Each trainer's entry is laid over the game's own configuration, if it has one.
#
# PPO has the game's own tuned settings, or for Gymnasium those of the RL Baselines3 Zoo (classic
# control, LunarLander) and of the PPO paper (MuJoCo), with rewards scaled down, as this PPO does
# not normalise them. SAC has the settings of ML-Agents' examples
# on the games. On Gymnasium it has one update for each step, as in its paper, with ML-Agents'
# default network and batch. `auto` gets nothing but max_steps. `baseline_seeds` limits the seeds of
# PPO and SAC where they take longest.

templates:
  sac: &sac
    batch_size: 128
    buffer_size: 200000
    buffer_init_steps: 1000
    steps_per_update: 10
    init_entcoef: 0.05
  gym_sac: &gym_sac {batch_size: 128, buffer_size: 200000, buffer_init_steps: 1000}
  gym_ppo: &gym_ppo {batch_size: 64, buffer_size: 2048, num_epoch: 10, beta: 0}
  small: &small {normalize: true, hidden_units: 64}

tasks:
  ball:
    ppo: {max_steps: 80000}
    sac: {max_steps: 80000, hyperparameters: {<<: *sac, batch_size: 64, init_entcoef: 0.5}}
    auto: {max_steps: 10000}
  echo:
    ppo: {max_steps: 60000}
    sac: {max_steps: 60000, hyperparameters: *sac}
    auto: {max_steps: 4000}
  line:
    ppo: {max_steps: 20000}
    sac: {max_steps: 20000, hyperparameters: *sac}
    auto: {max_steps: 4000}
  hallway:
    ppo: {max_steps: 60000}
    sac: {max_steps: 60000, hyperparameters: *sac}
    auto: {max_steps: 6000}
  food:
    ppo: {max_steps: 300000}
    sac: {max_steps: 100000, hyperparameters: *sac}
    auto: {max_steps: 50000}
  maze:
    ppo: {max_steps: 500000}
    sac: {max_steps: 100000, hyperparameters: *sac}
    auto: {max_steps: 24000}
  sorter:
    baseline_seeds: 1
    ppo: {max_steps: 300000}
    sac: {max_steps: 40000, hyperparameters: *sac}
    auto: {max_steps: 8000}
  grid:
    baseline_seeds: 1
    ppo: {max_steps: 300000}
    sac: {max_steps: 60000, hyperparameters: *sac}
    auto: {max_steps: 30000}
  CartPole-v1:
    score: 475
    ppo:
      max_steps: 60000
      time_horizon: 32
      hyperparameters:
        {batch_size: 256, buffer_size: 256, num_epoch: 20, beta: 0, lambd: 0.8, learning_rate: 0.001}
      network_settings: *small
      reward_signals: {extrinsic: {gamma: 0.98, strength: 0.02}}
    sac: {max_steps: 30000, hyperparameters: *gym_sac}
    auto: {max_steps: 10000}
  Pendulum-v1:
    score: -200
    ppo:
      max_steps: 160000
      time_horizon: 256
      hyperparameters: {<<: *gym_ppo, buffer_size: 4096, learning_rate: 0.001}
      network_settings: *small
      reward_signals: {extrinsic: {gamma: 0.9, strength: 0.02}}
    sac: {max_steps: 16000, hyperparameters: {<<: *gym_sac, learning_rate: 0.001}}
    auto: {max_steps: 8000}
  LunarLander-v3:
    score: 200
    ppo:
      max_steps: 600000
      time_horizon: 1024
      hyperparameters: {batch_size: 64, buffer_size: 16384, num_epoch: 4, beta: 0.01, lambd: 0.98}
      network_settings: *small
      reward_signals: {extrinsic: {gamma: 0.999, strength: 0.02}}
    sac: {max_steps: 60000, hyperparameters: *gym_sac}
    auto: {max_steps: 60000}
  Hopper-v5:
    score: 1000
    ppo: &mujoco_ppo
      max_steps: 400000
      time_horizon: 256
      hyperparameters: *gym_ppo
      network_settings: *small
      reward_signals: {extrinsic: {strength: 0.02}}
    sac: {max_steps: 50000, hyperparameters: *gym_sac}
    auto: {max_steps: 50000}
  HalfCheetah-v5:
    score: 2000
    ppo: *mujoco_ppo
    sac: {max_steps: 50000, hyperparameters: *gym_sac}
    auto: {max_steps: 50000}
