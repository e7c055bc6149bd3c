"""The flags of `tiltyard train`, which are also the keywords of `tiltyard.train`.

This module imports nothing heavy, so that `--help` is quick.
"""

from typing import NamedTuple


class Flag(NamedTuple):
    """One flag, and the key of the configuration that it overrides."""

    section: str | None  # of the YAML key that it overrides
    metavar: str | None  # None for a switch
    help: str
    key: str | None = None  # where it differs from the flag's name


_ENV, _ENGINE, _RUN = "env_settings", "engine_settings", "checkpoint_settings"

FLAGS = {
    "env": Flag(
        _ENV,
        "GAME",
        "a player, game.py:make, a built-in game, gym:ID or pettingzoo:MODULE (the Editor)",
        key="env_path",
    ),
    "env_args": Flag(_ENV, "ARG", "the rest of the line goes to the player"),
    "num_envs": Flag(_ENV, "N", "copies of the game to run (1)"),
    "num_areas": Flag(_ENV, "N", "training areas that each game should make (1)"),
    "seed": Flag(_ENV, "N", "seed of the run; -1 draws one (-1)"),
    "base_port": Flag(_ENV, "PORT", "port of the first player (5005); the Editor uses 5004"),
    "timeout_wait": Flag(_ENV, "SECONDS", "how long to wait for a game (60)"),
    "max_lifetime_restarts": Flag(_ENV, "N", "restarts of each player; -1 is no limit (10)"),
    "restarts_rate_limit_n": Flag(_ENV, "N", "restarts within one period; -1 is no limit (1)"),
    "restarts_rate_limit_period_s": Flag(_ENV, "SECONDS", "the period of that rate limit (60)"),
    "wait_for_play": Flag(_ENV, None, "when Play stops in the Editor, save and wait for it again"),
    "image_order": Flag(
        _ENV, "ORDER", "of uncompressed images from Unity package 4.0.0: hwc as released, or chw"
    ),
    "ray_address": Flag(
        _ENV, "ADDRESS", "run the games on a Ray cluster: HOST:PORT, auto or local"
    ),
    "ray_cpus": Flag(_ENV, "N", "CPUs that each game reserves on Ray (all are shared out)"),
    "run_id": Flag(_RUN, "NAME", "name of the run's folder (ppo)"),
    "results_dir": Flag(_RUN, "DIR", "where run folders are kept (results)"),
    "resume": Flag(_RUN, None, "continue the run from its newest checkpoint"),
    "force": Flag(_RUN, None, "replace an earlier run of the same name"),
    "initialize_from": Flag(_RUN, "RUN_ID", "start from the weights of another run"),
    "checkpoint_seconds": Flag(_RUN, "SECONDS", "also save this often; 0 is never (300)"),
    "stop_after": Flag(_RUN, "TIME", "save and end after this long, such as 90s, 30m or 8h"),
    "inference": Flag(_RUN, None, "play without learning; use with --resume"),
    "load": Flag(_RUN, None, "no effect; use --resume", key="load_model"),
    "train": Flag(_RUN, None, "no effect; training is the default", key="train_model"),
    "width": Flag(_ENGINE, "PIXELS", "width of the player's window (84)"),
    "height": Flag(_ENGINE, "PIXELS", "height of the player's window (84)"),
    "quality_level": Flag(_ENGINE, "N", "Unity's quality level (5)"),
    "time_scale": Flag(_ENGINE, "FACTOR", "speed of game time (20)"),
    "target_frame_rate": Flag(_ENGINE, "FPS", "Unity's target frame rate (-1)"),
    "capture_frame_rate": Flag(_ENGINE, "FPS", "Unity's capture frame rate (60)"),
    "no_graphics": Flag(_ENGINE, None, "run players without graphics"),
    "no_graphics_monitor": Flag(_ENGINE, None, "show graphics only in the first player"),
    "torch_device": Flag("torch_settings", "DEVICE", "learn on cpu, cuda or cuda:N", key="device"),
    "device": Flag("torch_settings", "DEVICE", "the same as --torch-device"),
    "eval_every": Flag("evaluation", "STEPS", "evaluate the model this often", key="every"),
    "eval_episodes": Flag("evaluation", "N", "episodes of each evaluation (30)", key="episodes"),
    "eval_env": Flag("evaluation", "GAME", "evaluate on this game (as --env)", key="env_path"),
    "trainer": Flag(
        None, "NAME", "auto, ppo, sac or poca for all behaviors, whatever the file says"
    ),
    "max_steps": Flag(None, "STEPS", "sets max_steps for all behaviors"),
    "teacher": Flag(None, "MODEL", "first learn to copy this model, of Tiltyard or ML-Agents"),
    "stop_at_reward": Flag(None, "X", "each behavior ends once its score reaches this"),
    "stop_on_plateau": Flag(None, "STEPS", "each ends after this many without a better score"),
    "deterministic": Flag(None, None, "always take the most likely action"),
    "debug": Flag(None, None, "show tracebacks, more messages and the player's output"),
    "torch": Flag(None, None, "no effect"),
    "tensorflow": Flag(None, None, "no effect"),
    "curriculum": Flag(None, "FILE", "a curriculum file, or folder, of ML-Agents 0.16 or earlier"),
    "sampler": Flag(None, "FILE", "a sampler file of ML-Agents 0.16 or earlier"),
    "lesson": Flag(None, "N", "leave out the lessons of --curriculum before this one (0)"),
    "keep_checkpoints": Flag(None, "N", "sets keep_checkpoints for all behaviors"),
    "save_freq": Flag(None, "STEPS", "sets checkpoint_interval for all behaviors"),
    "cpu": Flag(None, None, "the same as --torch-device cpu"),
}


def spelling(name: str) -> str:
    """A keyword as it is typed on the command line: `num_envs` is `--num-envs`."""
    return "--" + name.replace("_", "-")
