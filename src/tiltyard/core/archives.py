"""Reads `.npz` files that may be damaged or too large."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from tiltyard.core.errors import DamagedError

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)
_ARRAY_ERRORS = (ArithmeticError, LookupError, MemoryError, SyntaxError, TokenError, TypeError)


@contextmanager
def arrays(path: Path, max_bytes: int, kind: str) -> Iterator[Any]:
    """Give the arrays by name. An array that is missing or malformed raises `DamagedError`."""
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as stored:
                assert stored.zip
                size = sum(entry.file_size for entry in stored.zip.infolist())
                if size > max_bytes:
                    raise DamagedError(
                        f"{path} unpacks to {size:,} bytes, and the limit is {max_bytes:,}."
                    )
                yield stored
        except (*_ZIP_ERRORS, *_ARRAY_ERRORS, ValueError) as error:
            raise DamagedError(f"{path} is damaged, or is not {kind}.") from error
