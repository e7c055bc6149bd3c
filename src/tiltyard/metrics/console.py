"""Where messages go: plain lines when piped, and above the live view in a terminal."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from rich.console import Console
from rich.text import Text

from tiltyard.core.output import PrintableFormatter

_STYLES = {logging.DEBUG: "dim", logging.WARNING: "yellow"}


class _Lines(logging.StreamHandler[TextIO]):
    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """Ctrl-C also ends the `tee` that reads us. That must not disturb the last save."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


class _Terminal(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        line = Text(self.format(record), _STYLES.get(record.levelno, ""))
        with suppress(OSError):  # the terminal has been closed, and the last save is still to come
            self._console.print(line, soft_wrap=True)


class _OnceForAllGames(logging.Filter):
    """Every copy of a Python game gives the same warnings."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("tiltyard.game."):
            return True
        is_new = record.getMessage() not in self._said
        self._said.add(record.getMessage())
        return is_new


@contextmanager
def messages(stream: TextIO | None = None, least: str = "INFO") -> Iterator[Console | None]:
    """Show the log, by default on standard output.

    Yields the console if it can show the live view: in a terminal, or in a notebook.
    """
    console = Console()
    live = not stream and sys.stdout is not None and sys.stdout.isatty() and console.is_interactive
    handler = _Terminal(console) if live else _Lines(stream or sys.stdout)
    has_view = live or (not stream and console.is_jupyter)
    if has_view:
        handler.addFilter(lambda record: not hasattr(record, "summary"))  # the view has these
    handler.setFormatter(PrintableFormatter("[%(levelname)s] %(message)s"))
    handler.addFilter(_OnceForAllGames())
    logger = logging.getLogger("tiltyard")
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(level or least)  # a program that has set a level keeps it
    logger.propagate = False
    try:
        yield console if has_view else None
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
