"""The flags and the types of argument that several commands use."""

import argparse
import math

from tiltyard.config.flags import FLAGS, spelling


def add(parser: argparse._ActionsContainer, *names: str) -> None:
    """Adds these flags of `tiltyard train`. A flag that the user leaves out is None."""
    for name in names:
        flag = FLAGS[name]
        if flag.metavar is None:
            parser.add_argument(spelling(name), action="store_true", default=None, help=flag.help)
        else:
            nargs = argparse.REMAINDER if name == "env_args" else None
            parser.add_argument(spelling(name), nargs=nargs, metavar=flag.metavar, help=flag.help)


def add_debug(parser: argparse.ArgumentParser) -> None:
    """Adds `--debug` to a command that does not take it from `tiltyard train`."""
    parser.add_argument("--debug", action="store_true", help="show the traceback of an error")


def positive_int(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 up")
    return int(text)


def positive_float(text: str) -> float:
    if not 0 < _float_or_nan(text) < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number above 0")
    return float(text)


def parameter(text: str) -> tuple[str, float]:
    """An environment parameter, from `NAME=VALUE`."""
    name, _, value = text.rpartition("=")
    if not (name.strip() and name.isascii() and abs(_float_or_nan(value)) < 1e38):
        raise argparse.ArgumentTypeError(f"'{text}' is not an ASCII name and a number, as in a=0.5")
    return name.strip(), float(value)


def _float_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
