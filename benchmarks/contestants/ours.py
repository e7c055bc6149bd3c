"""`ours.py TASK STEPS SEED`: Tiltyard on the tasks that need no player."""

import io
import json
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import tiltyard
from tiltyard.cli.main import main

TASKS = {
    "cartpole": (
        {"env": "gym:CartPole-v1", "num_envs": 12},
        {
            "time_horizon": 256,
            "hyperparameters": {
                "batch_size": 64,
                "buffer_size": 12 * 256,
                "beta": 0,
                "learning_rate_schedule": "constant",
            },
        },
    ),
    "pendulum": (
        {"env": "gym:Pendulum-v1", "num_envs": 10},
        {
            "trainer_type": "sac",
            "network_settings": {"hidden_units": 64},
            "hyperparameters": {
                "batch_size": 64,
                "buffer_size": 200_000,
                "buffer_init_steps": 100,
                "learning_rate": 1e-3,
                "steps_per_update": 10,
            },
        },
    ),
    "balls": (
        {"env": "ball", "num_areas": 2048},
        {
            "time_horizon": 16,
            "summary_freq": 500_000,
            "checkpoint_interval": 10**9,
            "network_settings": {"normalize": True},
            "hyperparameters": {
                "batch_size": 4096,
                "buffer_size": 2048 * 16 - 1,
                "num_epoch": 1,
                "learning_rate": 3e-3,
                "learning_rate_schedule": "constant",
            },
        },
    ),
}

(flags, settings), (steps, seed) = TASKS[sys.argv[1]], map(int, sys.argv[2:])
config = {"default_settings": {"summary_freq": 10_000} | settings}
result = tiltyard.train(config, max_steps=steps, seed=seed, **flags)
ended, (behavior,) = time.time(), result.behaviors.values()
timers = json.loads((result.folder / "run_logs/timers.json").read_text())
first = ended - timers["total"] + timers["children"]["starting"]["total"]
score = behavior.mean_reward
if flags["env"] == "ball":  # of thousands of agents, the latest to end are the few that fail
    with redirect_stdout(io.StringIO()) as said:
        main(["eval", str(behavior.model), "--env=ball", "--num-areas=100", "--json"])
    score = json.loads(said.getvalue())["mean_return"]
Path("result.json").write_text(json.dumps([behavior.steps, first, ended, score]))
