"""`baselines.py LIBRARY TASK STEPS SEED`: Stable-Baselines3 or SBX, set up as in ours.py."""

import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np
from stable_baselines3.common.env_util import make_vec_env

name, task, steps, seed = *sys.argv[1:3], *map(int, sys.argv[3:])
library, times = importlib.import_module(name), []
if task == "cartpole":
    envs = make_vec_env("CartPole-v1", 12, seed)
    settings = {"n_steps": 256, "n_epochs": 3, "policy_kwargs": {"net_arch": [128, 128]}}
    model = library.PPO("MlpPolicy", envs, batch_size=64, seed=seed, **settings)
else:
    envs = make_vec_env("Pendulum-v1", 10, seed)  # so one update follows each step of them all
    settings = {"buffer_size": 200_000, "policy_kwargs": {"net_arch": [64, 64]}}
    model = library.SAC("MlpPolicy", envs, 1e-3, batch_size=64, seed=seed, **settings)


def on_step(*_):
    times[:] = times or [time.time()]
    return True


model.learn(steps, callback=on_step)
latest = np.mean([episode["r"] for episode in list(model.ep_info_buffer)[-20:]])
Path("result.json").write_text(json.dumps([model.num_timesteps, times[0], time.time(), latest]))
