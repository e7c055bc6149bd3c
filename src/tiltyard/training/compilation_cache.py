"""The folder in which compiled programs are kept from one run to the next.

JAX's own store warns of a damaged entry in every run and never replaces it. With a size limit it
also takes a lock for every read, and stores nothing more once one of its side files is missing.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import jax
import platformdirs
from jax._src import compilation_cache as jax_cache

MAX_BYTES = 256 * 2**20
_CHECKSUM_BYTES = 4


def enable() -> None:
    """Use the user's cache folder, unless they have set up a cache for JAX themselves."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = platformdirs.user_cache_path("tiltyard", appauthor=False) / "compiled"
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_enable_xla_caches", "none")  # they have no size limit
    # JAX has no public way to name a store.
    jax_cache.get_file_cache = lambda path: (CompilationCache(Path(path)), path)  # type: ignore


@contextmanager
def storing_afterwards() -> Iterator[None]:
    """JAX holds the GIL while it serializes a program, and the game would wait for that."""
    store, waiting = jax_cache.put_executable_and_time, []
    jax_cache.put_executable_and_time = lambda *entry: waiting.append(entry)
    try:
        yield
    finally:
        jax_cache.put_executable_and_time = store
        for entry in waiting:
            with suppress(jax.errors.JaxRuntimeError):
                store(*entry)


class CompilationCache:
    """A file for each entry, of which the least recently used make way.

    Processes share it without a lock: an entry that is damaged or half written fails its checksum,
    and is compiled and stored again. A folder that cannot be used only costs that time too.
    """

    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self._path, self._max_bytes = folder, max_bytes  # JAX reads `_path`
        self._size = self._trim()

    def get(self, key: str) -> bytes | None:
        try:
            stored = self._file(key).read_bytes()
        except OSError:
            return None
        value = stored[:-_CHECKSUM_BYTES]
        if stored[-_CHECKSUM_BYTES:] != _checksum(key, value):
            with suppress(OSError):
                self._file(key).unlink()
            return None
        with suppress(OSError):
            self._file(key).touch()
        return value

    def put(self, key: str, value: bytes) -> None:
        with suppress(OSError):
            self._path.mkdir(parents=True, exist_ok=True)
            self._size += self._file(key).write_bytes(value + _checksum(key, value))
        if self._size > self._max_bytes:
            self._size = self._trim()

    def _file(self, key: str) -> Path:
        return self._path / f"{key}-cache"

    def _trim(self) -> int:
        """Remove what does not fit into the limit, and return the size of the rest."""
        entries = []
        with suppress(OSError):
            for path in self._path.iterdir():
                with suppress(OSError):  # another process has just removed it
                    status = path.stat()
                    entries.append((status.st_mtime_ns, status.st_size, path))
        kept = 0
        for _, size, path in sorted(entries, reverse=True):
            if kept + size <= self._max_bytes:
                kept += size
                continue
            with suppress(OSError):
                path.unlink()
        return kept


def _checksum(key: str, value: bytes) -> bytes:
    return zlib.crc32(key.encode() + value).to_bytes(_CHECKSUM_BYTES)
