"""`tiltyard host`: runs a Python game as a player, for any ML-Agents trainer."""

import argparse
import logging
import os
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from tiltyard.cli import flags
from tiltyard.core.constants import EDITOR_PORT
from tiltyard.core.errors import GameError, listing

_IDLE_RATE = 50  # steps a second without a trainer, as in Unity's fixed update

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("game", help="game.py:make, package.module:make, or a name from `tiltyard games`")
    add(
        "--mlagents-port",
        type=int,
        default=EDITOR_PORT,
        metavar="PORT",
        help="the trainer's port (default: 5004)",
    )
    add("--steps", type=int, metavar="N", help="end after this many steps")
    add("--seed", type=int, default=0, metavar="N", help="the seed without a trainer (default: 0)")
    add("-logFile", "-logfile", metavar="FILE", help="write all output here; - means the console")
    add("-nographics", action="store_true", help="do not let pygame open a window")
    add("-batchmode", action="store_true", help="has no effect; trainers pass it to Unity players")
    flags.add_debug(parser)


def execute(arguments: argparse.Namespace) -> None:
    if arguments.logFile in (None, "-"):
        _play(arguments)
        return
    path = Path(arguments.logFile)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", buffering=1, encoding="utf-8") as file:
        try:
            with redirect_stdout(file), redirect_stderr(file):
                _play(arguments)
        except Exception as error:  # a trainer discards the console, so the log needs it too
            print(f"[ERROR] {error}", file=file)
            raise


def _play(arguments: argparse.Namespace) -> None:
    from tiltyard.core import user_code
    from tiltyard.game import Academy, driven
    from tiltyard.games import GAMES
    from tiltyard.metrics import console

    name = GAMES[arguments.game].make if arguments.game in GAMES else arguments.game
    if not user_code.names_python(name):
        raise GameError(f"'{name}' is neither file.py:make nor one of {listing(GAMES)}.")
    if arguments.nographics:
        os.environ["SDL_VIDEODRIVER"] = "dummy"
    port = arguments.mlagents_port
    with console.messages():
        make = user_code.load(name)
        with Academy(port=port, seed=arguments.seed) as academy, user_code.blaming():
            if academy.connected:
                log.info("Connected to the trainer on port %d, with seed %d.", port, academy.seed)
            driven.run_make(make, academy)
            full_speed = academy.connected or arguments.steps is not None
            academy.run(rate=None if full_speed else _IDLE_RATE, steps=arguments.steps)
            log.info("Ended after %d steps.", academy.total_step_count)
