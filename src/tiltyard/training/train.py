"""`tiltyard.train`: a whole run, from settings to exported models."""

import gc
import logging
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.live import Live

from tiltyard.checkpoints.folder import RunFolder
from tiltyard.checkpoints.status import Status
from tiltyard.cluster.ray_cluster import RayCluster
from tiltyard.config.load import Config, dump
from tiltyard.config.run import RunOptions
from tiltyard.core import names
from tiltyard.core.errors import ConfigError
from tiltyard.core.games import Games
from tiltyard.core.interrupts import Interrupts
from tiltyard.core.result import Ending, TrainResult
from tiltyard.envs import objects
from tiltyard.envs.sources import check_for_a_cluster, open_games
from tiltyard.envs.turns import in_turns
from tiltyard.metrics import console
from tiltyard.metrics.callbacks import Callback, Callbacks
from tiltyard.metrics.stats import REWARD
from tiltyard.metrics.timers import Timers
from tiltyard.training import demos
from tiltyard.training.launch import launch_options
from tiltyard.wire.channels import SideChannel

if TYPE_CHECKING:
    from tiltyard.training.collector import Collector
    from tiltyard.training.context import Context
    from tiltyard.training.loop import Loop
    from tiltyard.training.trainer import Trainer

log = logging.getLogger(__name__)


def train(
    config: Config = None,
    *,
    env: Any = None,
    callbacks: Callback | Iterable[Callback] = (),
    eval_env: Any = None,
    host: str | None = None,
    side_channels: Sequence[SideChannel] = (),
    **flags: Any,
) -> TrainResult:
    """Do what `tiltyard train` does, and return the result.

    `config` is the path of a YAML file, or a dict of the same shape. The keywords are the command's
    flags with underscores: `train("walker.yaml", env="builds/Walker", run_id="a", num_envs=4)`.

    `env` and `eval_env` may also be a Gymnasium or PettingZoo environment, its class, a function
    that creates one, or a game's `make`. Each of the `callbacks` gets every `Summary`, and stops
    the run by returning False.

    Ctrl-C, or the game quitting, saves and returns. A `TiltyardError` is raised for a problem that
    the user can fix, after saving what has been learned.
    """
    if not isinstance(config, str | os.PathLike | Mapping | None):
        raise ConfigError(
            f"The first argument is a configuration, not {config!r:.80}. Give a game as env=."
        )
    listeners = Callbacks(callbacks)
    with ExitStack() as stack:
        terminal = stack.enter_context(console.messages())
        flags["env"] = stack.enter_context(objects.named(env))
        flags["eval_env"] = stack.enter_context(objects.named(eval_env))
        options = launch_options(config, flags, "auto")
        return _with_curves(run(options, host, side_channels, terminal, listeners))


def run(
    options: RunOptions,
    host: str | None,
    side_channels: Sequence[SideChannel],
    terminal: Console | None,
    callbacks: Callbacks | None = None,
) -> TrainResult:
    """`train`, once its options are resolved. With a `terminal` it shows the live view."""
    seeded = options.env_settings.seed != -1
    options = options.seeded()
    if options.debug:
        logging.getLogger("tiltyard").setLevel(logging.DEBUG)
        log.debug("Settings:\n%s", dump(options))
    if not options.checkpoint_settings.inference:
        _refuse_if_no_demo_is_there(options)
    if options.env_settings.ray_address:
        check_for_a_cluster(options, host)
    folder = RunFolder(options, seed_was_drawn=not seeded)
    timers = Timers()
    with Interrupts() as interrupts, folder.claimed():
        status = Status(folder.status_file, options.checkpoint_settings.resume)
        with closing(_open(options, host, folder, side_channels)) as source:
            # JAX takes a second or two to load, which the players spend starting.
            from tiltyard.training.context import Context

            context = Context(options, folder, status, timers, interrupts, callbacks or Callbacks())
            collector = _collector(source, context, side_channels, seeded)
            return _run_loop(collector, context, interrupts, terminal)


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
    games = in_turns(source) if repeatable else source
    return LocalCollector(games, context.timers)


def _run_loop(
    collector: "Collector", context: "Context", interrupts: Interrupts, terminal: Console | None
) -> TrainResult:
    from tiltyard.training.compilation_cache import storing_afterwards
    from tiltyard.training.loop import Loop

    loop = Loop(collector, context)
    ending: Ending = "interrupted"
    with ExitStack() as stack:
        stack.enter_context(storing_afterwards())
        # An answer must not wait Python's usual 5 ms for a thread that compiles or saves.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(2e-4)
        # Nor must it wait while the garbage collector walks all objects of the libraries.
        stack.callback(gc.unfreeze)
        gc.freeze()
        drawing = _live_view(terminal, loop, context.timers, stack) if terminal else nullcontext()
        try:
            with suppress(KeyboardInterrupt), drawing:
                ending = loop.run()
        finally:
            interrupts.shielded = True
            loop.finish()
    behaviors = {name: loop.eval_schedule.result(each) for name, each in loop.trainers.items()}
    result = TrainResult(folder=context.folder.path, behaviors=behaviors, ended_by=ending)
    return loop.reporter.report_end(result, loop.eval_schedule.played, collector.summary())


def _live_view(
    terminal: Console, loop: "Loop", timers: Timers, stack: ExitStack
) -> AbstractContextManager[None]:
    """The view is redrawn within the returned context, and a last time when `stack` closes."""
    from tiltyard.metrics.live import LiveView, redrawing
    from tiltyard.metrics.notebook import NotebookView

    def trainers() -> list["Trainer"]:
        return list(loop.trainers.values())

    if terminal.is_jupyter:
        inline = NotebookView(trainers, timers)
        stack.callback(inline.refresh)
        return redrawing(inline.refresh, seconds=1)
    live = Live(LiveView(trainers, timers), console=terminal, auto_refresh=False)
    return redrawing(stack.enter_context(live).refresh)


def _with_curves(result: TrainResult) -> TrainResult:
    """They are read from the run's folder, which also has those of earlier launches."""
    from tiltyard.metrics import history

    behaviors = {}
    for name, behavior in result.behaviors.items():
        curves = history.curves(names.behavior_folder(result.folder, name))
        behaviors[name] = replace(behavior, curve=curves.get(REWARD, {}), curves=curves)
    return replace(result, behaviors=behaviors)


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
