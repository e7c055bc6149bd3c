"""Where a run's time went, and what would help most."""

import os
from collections.abc import Sequence

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.run import EnvSettings
from tiltyard.envs import schemes
from tiltyard.metrics.timers import Phase

_FEW_AGENTS = 16


def time_report(seconds: dict[Phase, float], steps: int) -> str:
    playing = {phase: spent for phase, spent in seconds.items() if phase != "starting"}
    total = sum(playing.values())
    phases = ", ".join(f"{phase} {spent / total:.0%}" for phase, spent in playing.items())
    return (
        f"After {seconds['starting']:.1f} s of starting, {steps:,} steps took {total:,.1f} s "
        f"({steps / total:,.0f} a second): {phases}."
    )


def remedies(
    seconds: dict[Phase, float],
    agents: float,
    env: EnvSettings,
    trained: Sequence[BehaviorSettings],
) -> list[str]:
    """Ways to shorten the longest phase, best first. `agents` is the mean count in one step."""
    game, acting, learning = seconds["game"], seconds["acting"], seconds["learning"]
    more_agents = f"put more agents in the scene, as only {agents:.3g} decide at a time"
    if learning > max(game, acting):
        replay = any(each.traits.replay_buffer for each in trained)
        in_turns = not all(each.threaded for each in trained) and game > learning / 4
        offers = {
            "set `threaded: true`, to learn while the game plays": in_turns,
            "raise steps_per_update": replay,
            "raise batch_size, or lower num_epoch": not replay,
            "use a smaller network": True,
        }
    elif acting > game:
        offers = {more_agents: agents < _FEW_AGENTS, "use a smaller network": agents >= _FEW_AGENTS}
    else:
        spare_cores = bool(env.ray_address) or env.num_envs < (os.cpu_count() or 1) - 1
        in_this_process = schemes.parse(env.env_path).vectorized
        offers = {
            "try --trainer auto, which needs far fewer steps": any(map(_could_be_auto, trained)),
            more_agents: agents < _FEW_AGENTS and not in_this_process,
            "build a player, and run several with --env and --num-envs": not env.env_path,
            "raise --num-envs": bool(env.env_path)
            and (agents < _FEW_AGENTS if in_this_process else spare_cores),
        }
    return [remedy for remedy, applies in offers.items() if applies]


def _could_be_auto(settings: BehaviorSettings) -> bool:
    return not (settings.traits.self_tuning or settings.traits.group_critic)
