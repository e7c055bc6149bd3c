"""Reading `.npz` files from outside."""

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

_OF_THE_ARCHIVE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)
_OF_AN_ARRAY = (ArithmeticError, LookupError, MemoryError, SyntaxError, TokenError, TypeError)


@contextmanager
def arrays(path: Path, most_bytes: int, kind: str) -> Iterator[Any]:
    """The arrays by name. One that is missing or of the wrong form raises a `DamagedError`."""
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as stored:
                assert stored.zip
                if (size := sum(entry.file_size for entry in stored.zip.infolist())) > most_bytes:
                    raise DamagedError(
                        f"{path} unpacks to {size:,} bytes, and the limit is {most_bytes:,}."
                    )
                yield stored
        except (*_OF_THE_ARCHIVE, *_OF_AN_ARRAY, ValueError) as error:
            raise DamagedError(f"{path} is damaged, or is not {kind}.") from error
