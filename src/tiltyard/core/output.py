"""Text for the terminal. A name from a game or a file must not be able to control it."""

import io
import logging
import os
import re
import sys
from typing import TextIO

_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f"  # C0 and C1, but for tab and line feed
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # the direction of text
    r"\u2028\u2029\ud800-\udfff]"  # separators, and the bytes of a file name that is not UTF-8
)


def printable(text: str) -> str:
    """The text with each control character spelled out, as in `\\x1b`. Lines and tabs stay."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class PrintableFormatter(logging.Formatter):
    """Formats log lines without control characters."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class PrintableStream(io.TextIOBase):
    """Passes text on to a stream without control characters."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        print(printable(text), end="", file=self._stream, flush=True)
        return len(text)


def use_utf8() -> None:
    """Make redirected output UTF-8, here and in child processes. Windows would use a code page."""
    os.environ["PYTHONIOENCODING"] = "utf-8:backslashreplace"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
