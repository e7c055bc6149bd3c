"""`factory.py STEPS SEED`: Sample Factory on the rules of `ball`, set up as in ours.py.

It runs in its serial, batched mode, which is meant for an environment that is one array.
"""

import json
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.train import run_rl

AGENTS = 2048
LOW = (-0.2, -0.2, -1.2, 1.0, -1.2, -0.3, 0.0, -0.3)
HIGH = (0.2, 0.2, 1.2, 2.0, 1.2, 0.3, 0.0, 0.3)
SETTINGS = """
    --env=balls --experiment=balls --device=cpu --serial_mode=True --async_rl=False
    --batched_sampling=True --num_workers=1 --num_envs_per_worker=1 --worker_num_splits=1
    --rollout=16 --batch_size=4096 --num_batches_per_epoch=8 --num_epochs=1 --use_rnn=False
    --encoder_mlp_layers 128 128 --actor_critic_share_weights=False --adaptive_stddev=False
    --learning_rate=3e-3 --ppo_clip_ratio=0.2 --value_bootstrap=True
    --decorrelate_envs_on_one_worker=False
"""


class Balls(gymnasium.Env):
    num_agents, is_multiagent, render_mode = AGENTS, True, None
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (8,))
    action_space = gymnasium.spaces.Box(-3, 3, (2,))

    def __init__(self, *_, **__):
        self.rng, self.first, self.steps = np.random.default_rng(0), None, 0
        self.age, self.returns = np.zeros(AGENTS, int), []

    def reset(self, **_):
        self.state = self.rng.uniform(LOW, HIGH, (AGENTS, 8))
        return self.state.astype(np.float32), {}

    def step(self, actions):
        self.first, self.steps = self.first or time.time(), self.steps + AGENTS
        tilt, position, velocity = np.split(self.state, [2, 5], axis=1)
        np.clip(tilt + 0.05 * (np.asarray(actions) / 3).clip(-1, 1), -0.45, 0.45, out=tilt)
        velocity[:, ::2] += 5 / 7 * 0.981 * np.sin(tilt) * (position[:, 1:2] == 0)
        velocity[:, 1] -= 0.981
        position += 0.1 * velocity
        landed = position[:, 1] <= 0
        position[landed, 1] = velocity[landed, 1] = 0
        self.age += 1
        fell, late = np.hypot(position[:, 0], position[:, 2]) > 3, self.age >= 1000
        over = fell | late
        if self.steps > STEPS / 2:
            self.returns += (0.1 * self.age - 1.1 * fell)[over].tolist()
        self.state[over], self.age[over] = self.rng.uniform(LOW, HIGH, (over.sum(), 8)), 0
        if self.steps >= STEPS:
            figures = [self.steps, self.first, time.time(), float(np.mean(self.returns))]
            Path("result.json").write_text(json.dumps(figures))
        reward = np.where(fell, -1, 0.1).astype(np.float32)
        return self.state.astype(np.float32), reward, fell, late, {}


if __name__ == "__main__":
    STEPS, seed = map(int, sys.argv[1:])
    register_env("balls", Balls)
    flags = [*SETTINGS.split(), f"--train_for_env_steps={STEPS}", f"--seed={seed}"]
    run_rl(parse_full_cfg(parse_sf_args(flags)[0], flags))
