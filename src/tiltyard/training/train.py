"""`tiltyard.train`: a whole run, from settings to exported models."""

import logging
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.live import Live

from tiltyard.checkpoints.folder import RunFolder
from tiltyard.checkpoints.status import Status
from tiltyard.cluster.ray_cluster import RayCluster
from tiltyard.config.load import Config, dump
from tiltyard.config.run import RunOptions
from tiltyard.core.errors import ConfigError
from tiltyard.core.games import Games
from tiltyard.core.interrupts import Interrupts
from tiltyard.core.result import Ending, TrainResult
from tiltyard.envs.sources import check_for_a_cluster, open_games
from tiltyard.envs.turns import InTurns
from tiltyard.metrics import console
from tiltyard.metrics.timers import Timers
from tiltyard.training import demos
from tiltyard.training.launch import launch_options
from tiltyard.wire.channels import SideChannel

if TYPE_CHECKING:
    from tiltyard.training.collector import Collector
    from tiltyard.training.context import Context

log = logging.getLogger(__name__)

_ENDINGS = {
    "game_quit": "The game has quit.",
    "interrupted": "Interrupted.",
    "time_limit": "The time is up.",
}


def train(
    config: Config = None,
    *,
    host: str | None = None,
    side_channels: Sequence[SideChannel] = (),
    **flags: Any,
) -> TrainResult:
    """Do what `tiltyard train` does, and return the result.

    `config` is the path of a YAML file, or a dict of the same shape. The keywords are the command's
    flags with underscores: `train("walker.yaml", env="builds/Walker", run_id="a", num_envs=4)`.

    Ctrl-C, or the game quitting, saves and returns. A `TiltyardError` is raised for a problem that
    the user can fix, after saving what has been learned.
    """
    with console.messages() as terminal:
        return run(launch_options(config, flags, "auto"), host, side_channels, terminal)


def run(
    options: RunOptions,
    host: str | None,
    side_channels: Sequence[SideChannel],
    terminal: Console | None,
) -> TrainResult:
    seeded, options = options.env_settings.seed != -1, options.seeded()
    if options.debug:
        logging.getLogger("tiltyard").setLevel(logging.DEBUG)
        log.debug("Settings:\n%s", dump(options))
    if not options.checkpoint_settings.inference:
        _refuse_if_no_demo_is_there(options)
    if options.env_settings.ray_address:
        check_for_a_cluster(options, host)
    folder, timers = RunFolder(options, seed_was_drawn=not seeded), Timers()
    with Interrupts() as interrupts, folder.claimed():
        status = Status(folder.status_file, options.checkpoint_settings.resume)
        with closing(_open(options, host, folder, side_channels)) as source:
            # JAX takes a second or two to load, which the players spend starting.
            from tiltyard.training.context import Context

            context = Context.of(options, folder, status, timers, interrupts)
            collector = _collector(source, context, side_channels, seeded)
            result = _play(collector, context, interrupts, terminal)
    for name, behavior in result.behaviors.items():
        if behavior.best_score is not None:
            log.info(
                "%s was at its best at step %d, with a score of %.3f: %s",
                *(name, behavior.best_step, behavior.best_score, behavior.best_model),
            )
        figures = {
            "reward": behavior.mean_reward,
            "group reward": behavior.mean_group_reward,
            "ELO": behavior.elo,
        }
        reward = "".join(f", {label} {x:.3f}" for label, x in figures.items() if x is not None)
        if behavior.mean_reward is None:
            reward += ". Too few episodes have ended for a mean reward"
        model = f" The model is {behavior.model}" if behavior.model else ""
        log.info("%s ended at step %d%s.%s", name, behavior.steps, reward, model)
    return result


def _open(
    options: RunOptions, host: str | None, folder: RunFolder, side_channels: Sequence[SideChannel]
) -> Games | RayCluster:
    if address := options.env_settings.ray_address:
        return RayCluster(address, options.env_settings.timeout_wait)
    return open_games(options, host, folder.logs, side_channels)


def _collector(
    source: Games | RayCluster,
    context: "Context",
    side_channels: Sequence[SideChannel],
    seeded: bool,
) -> "Collector":
    if isinstance(source, RayCluster):
        from tiltyard.training.ray.collector import open_collector

        return open_collector(source, context, side_channels)
    from tiltyard.training.collector import LocalCollector

    repeatable = seeded and all(each.repeatable for each in context.options.configured)
    return LocalCollector(
        InTurns(source) if repeatable and source.count > 1 else source, context.timers
    )


def _play(
    collector: "Collector", context: "Context", interrupts: Interrupts, terminal: Console | None
) -> TrainResult:
    from tiltyard.metrics.live import LiveView, redrawing
    from tiltyard.training.loop import Loop

    loop = Loop(collector, context)
    with ExitStack() as stack:
        # An answer must not wait Python's usual 5 ms for a thread that compiles or saves.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(2e-4)
        drawing: AbstractContextManager[None] = nullcontext()
        if terminal:
            view = LiveView(lambda: list(loop.trainers.values()), context.timers)
            drawing = redrawing(
                stack.enter_context(Live(view, console=terminal, auto_refresh=False))
            )
        ending: Ending = "interrupted"
        try:
            with drawing:
                ending = loop.run()
        except KeyboardInterrupt:
            pass
        finally:
            interrupts.shielded = True
            loop.finish()
    if ending in _ENDINGS:
        log.info("%s", _ENDINGS[ending])
    loop.roll_call("never appeared, and was not trained")
    loop.name_stuck_lessons(at_the_end=True)
    loop.advise()
    results = {name: loop.eval_schedule.result(trainer) for name, trainer in loop.trainers.items()}
    return TrainResult(folder=context.folder.path, behaviors=results, ended_by=ending)


def _refuse_if_no_demo_is_there(options: RunOptions) -> None:
    """Say so before the game starts. One unusable behavior among others may never be needed."""
    configured, missing = options.configured, []
    for settings in configured:
        try:
            for section in settings.demos.values():
                demos.find(section.demo_path)
        except ConfigError as error:
            missing.append(error)
    if missing and len(missing) == len(configured):
        raise missing[0]
