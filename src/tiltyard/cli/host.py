"""`tiltyard host`: a Python game as a player, for any ML-Agents trainer."""

import argparse
import contextlib
import logging
import os
import sys
from pathlib import Path

from tiltyard.core.constants import EDITOR_PORT
from tiltyard.core.errors import GameError, listing

SUMMARY = "run a Python game as a player, for any ML-Agents trainer"

_IDLE_RATE = 50  # Unity's fixed update, so that playing on costs little

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("game", help="game.py:make, package.module:make, or a name from `tiltyard games`")
    add("--mlagents-port", type=int, default=EDITOR_PORT, metavar="PORT", help="(5004)")
    add("--steps", type=int, metavar="N", help="end after this many steps")
    add("--seed", type=int, default=0, metavar="N", help="if there is no trainer to give one (0)")
    add("-logFile", "-logfile", metavar="FILE", help="write all output here; - is the console")
    add("-nographics", action="store_true", help="keep pygame from opening a window")
    add("-batchmode", action="store_true", help="accepted as Unity's players do, to no effect")
    add("--debug", action="store_true", help="show tracebacks")


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.metrics import console

    with contextlib.ExitStack() as stack:
        to_file = arguments.logFile not in (None, "-")
        if to_file:
            path = Path(arguments.logFile)
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(path.open("w", buffering=1, encoding="utf-8"))
            stack.enter_context(contextlib.redirect_stdout(file))
            stack.enter_context(contextlib.redirect_stderr(file))
        stack.enter_context(console.messages())
        try:
            _play(arguments)
        except Exception as error:
            if to_file:  # a trainer discards the console, so the log must have it too
                print(f"[ERROR] {error}", file=sys.stderr)
            raise


def _play(arguments: argparse.Namespace) -> None:
    from tiltyard.core import user_code
    from tiltyard.game import Academy, loading
    from tiltyard.games import GAMES

    name = GAMES[arguments.game].make if arguments.game in GAMES else arguments.game
    if not user_code.names_python(name):
        raise GameError(f"'{name}' is neither file.py:make nor one of {listing(GAMES)}.")
    if arguments.nographics:
        os.environ["SDL_VIDEODRIVER"] = "dummy"
    make = user_code.load(name)
    port, steps = arguments.mlagents_port, arguments.steps
    with Academy(port=port, seed=arguments.seed) as academy, user_code.blaming():
        if academy.connected:
            log.info("Connected to the trainer on port %d, with seed %d.", port, academy.seed)
        loading.build(make, academy)
        hurry = academy.connected or steps is not None
        academy.run(rate=None if hurry else _IDLE_RATE, steps=steps)
        log.info("Ended after %d steps.", academy.total_step_count)
