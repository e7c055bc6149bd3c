"""The entry points. Heavy imports wait until a command runs, so that `--help` is quick."""

import argparse
import io
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

from tiltyard.cli import (
    check,
    demo,
    evaluate,
    export,
    games,
    host,
    new,
    play,
    record,
    report,
    schema,
    sweep,
    train,
    upgrade,
)
from tiltyard.core.errors import TiltyardError, nearest
from tiltyard.core.version import __version__

_COMMANDS = {
    "train": train,
    "eval": evaluate,
    "play": play,
    "record": record,
    "report": report,
    "sweep": sweep,
    "games": games,
    "new": new,
    "host": host,
    "check": check,
    "export": export,
    "demo": demo,
    "upgrade": upgrade,
    "schema": schema,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the usage text, whose thirty flags would bury the message."""
        self.exit(2, f"[ERROR] {message}\nSee `{self.prog} --help`.\n")

    def parse_known_args(  # type: ignore[override]
        self, args: Sequence[str] | None = None, namespace: argparse.Namespace | None = None
    ) -> tuple[argparse.Namespace, list[str]]:
        arguments, unknown = super().parse_known_args(args, namespace or argparse.Namespace())
        if unknown:
            flags = [flag for action in self._actions for flag in action.option_strings]
            match = unknown[0].startswith("-") and nearest(unknown[0].partition("=")[0], flags)
            self.error(f"Unknown argument {unknown[0]}." + f" Did you mean {match}?" * bool(match))
        return arguments, unknown


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="tiltyard", description="Train game agents.")
    parser.add_argument("--version", action="version", version=f"tiltyard {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        summary = command.SUMMARY
        command.add_arguments(commands.add_parser(name, help=summary, description=summary))
    arguments = parser.parse_args(_host_first(list(sys.argv[1:] if argv is None else argv)))
    return _execute(_COMMANDS[arguments.command].execute, arguments)


def _host_first(argv: list[str]) -> list[str]:
    """Lets `--env tiltyard --env-args host GAME` work: a trainer puts a player's flags first."""
    if "--mlagents-port" in argv and "host" in argv and argv[0].startswith("-"):
        argv.insert(0, argv.pop(argv.index("host")))
    return argv


def mlagents_learn(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="mlagents-learn", description=f"Tiltyard {__version__}: {train.SUMMARY}")
    train.add_arguments(parser)
    return _execute(partial(train.execute, usual="ppo"), parser.parse_args(argv))


def mlagents_run_experiment(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(
        prog="mlagents-run-experiment", description="Train with every option in one file."
    )
    parser.add_argument("file", help="a YAML or JSON configuration")
    return mlagents_learn(["--", parser.parse_args(argv).file])


def _execute(command: Callable[[argparse.Namespace], None], arguments: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that a Windows code page lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command(arguments)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if getattr(arguments, "debug", False):
            raise
        message = str(error)
        if not isinstance(error, TiltyardError | OSError):
            message = f"{type(error).__name__}: {error}\nRun with --debug for the traceback."
        print(f"[ERROR] {message}", file=sys.stderr)
        return 1
    return 0
