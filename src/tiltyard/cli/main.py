"""The entry points: `tiltyard`, and the commands of ML-Agents."""

import argparse
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from tiltyard.cli import hub, train
from tiltyard.core.errors import TiltyardError, nearest
from tiltyard.core.output import PrintableStream, printable, use_utf8
from tiltyard.core.version import __version__

# Each has a module of its name in this package. The text is its summary in `--help`.
_COMMANDS = {
    "train": "train the agents of a game, and export their models",
    "eval": "measure the mean return of a model, or play two against each other",
    "play": "watch a model play, in a window or as a video",
    "levels": "make easy, medium and hard models from a run",
    "record": "record a demonstration, from the keyboard or a Python game's heuristic",
    "report": "write an HTML page that compares runs of Tiltyard or ML-Agents",
    "sweep": "search for the best settings, within the ranges that a configuration gives",
    "games": "list the built-in games",
    "new": "write a small game and its configuration, to start from",
    "host": "run a Python game as a player, for any ML-Agents trainer",
    "check": "describe a file or a run, and check that it can be used",
    "export": "turn a checkpoint of Tiltyard or ML-Agents into an ONNX model",
    "demo": "show, trim, merge or convert demonstrations",
    "upgrade": "convert a configuration of an older ML-Agents to the current format",
    "schema": "write the JSON Schema of the configuration, for auto-completion in a text editor",
}
# These print only their log. They leave standard output as it is, for the live view and the game.
_LOGGING_COMMANDS = ("train", "play", "record", "sweep", "host")


class _Parser(argparse.ArgumentParser):
    """A parser with short error messages, which suggests the nearest flag for an unknown one."""

    def error(self, message: str) -> NoReturn:
        """Exits with the message. The usage text is left out, because it would hide it."""
        self.exit(2, f"[ERROR] {printable(message)}\nSee `{self.prog} --help`.\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        """Refuses unknown arguments here, where the flags of the subcommand are known."""
        arguments, unknown = super().parse_known_args(args, namespace)
        if unknown:
            flags = [flag for action in self._actions for flag in action.option_strings]
            match = unknown[0].startswith("-") and nearest(unknown[0].partition("=")[0], flags)
            advice = f" Did you mean {match}?" if match else ""
            self.error(f"Unknown argument {unknown[0]}.{advice}")
        return arguments, unknown


def main(argv: Sequence[str] | None = None) -> int:
    """The `tiltyard` command. Returns its exit status."""
    use_utf8()
    argv = list(sys.argv[1:] if argv is None else argv)
    # `--env tiltyard --env-args host GAME` makes a trainer put the player's flags before `host`.
    if "--mlagents-port" in argv and "host" in argv and argv[0].startswith("-"):
        argv.remove("host")
        argv.insert(0, "host")
    parser = _Parser(prog="tiltyard", description="Train game agents.")
    parser.add_argument("--version", action="version", version=f"tiltyard {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        module = import_module(f"tiltyard.cli.{name}")
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(execute=module.execute)
        module.add_arguments(command)
    arguments = parser.parse_args(argv)
    if arguments.command in _LOGGING_COMMANDS:
        return _execute(arguments.execute, arguments)
    with redirect_stdout(PrintableStream(sys.stdout)):
        return _execute(arguments.execute, arguments)


def mlagents_learn(argv: Sequence[str] | None = None) -> int:
    """The `mlagents-learn` command: `tiltyard train`, with PPO if no trainer is named."""
    use_utf8()
    arguments = mlagents_learn_parser().parse_args(argv)
    return _execute(partial(train.execute, default_trainer="ppo"), arguments)


def mlagents_learn_parser() -> argparse.ArgumentParser:
    description = f"Tiltyard {__version__}: {_COMMANDS['train']}"
    parser = _Parser(prog="mlagents-learn", description=description)
    train.add_arguments(parser)
    return parser


def mlagents_run_experiment(argv: Sequence[str] | None = None) -> int:
    """The `mlagents-run-experiment` command: `mlagents-learn` with a file and no flags."""
    use_utf8()
    description = "Train with every option in one file."
    parser = _Parser(prog="mlagents-run-experiment", description=description)
    parser.add_argument("file", help="a YAML or JSON configuration")
    return mlagents_learn(["--", parser.parse_args(argv).file])


def mlagents_push_to_hf(argv: Sequence[str] | None = None) -> int:
    use_utf8()
    description = "Upload a run to the Hugging Face Hub, with a model card."
    parser = _Parser(prog="mlagents-push-to-hf", description=description)
    hub.add_push_arguments(parser)
    return _execute(hub.push, parser.parse_args(argv))


def mlagents_load_from_hf(argv: Sequence[str] | None = None) -> int:
    use_utf8()
    description = "Download a run from the Hugging Face Hub."
    parser = _Parser(prog="mlagents-load-from-hf", description=description)
    hub.add_load_arguments(parser)
    return _execute(hub.load, parser.parse_args(argv))


def _execute(command: Callable[[argparse.Namespace], None], arguments: argparse.Namespace) -> int:
    """Runs the command. Turns an error into a message, and returns the exit status."""
    try:
        command(arguments)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if getattr(arguments, "debug", False):
            message = traceback.format_exc().rstrip()
        elif isinstance(error, TiltyardError | OSError):
            message = f"[ERROR] {error}"
        else:
            message = f"[ERROR] {type(error).__name__}: {error}\n"
            message += "Run with --debug for the traceback."
        print(printable(message), file=sys.stderr)
        return 1
    return 0
