"""The Ray actor around a job.

This module travels to the nodes by value and imports nothing of ours, so that it can speak for a
node that has another Tiltyard, or none.
"""

import hashlib
import importlib
import pickle
import traceback
from pathlib import Path
from typing import Any

import ray

_SAME = "Install the same Tiltyard on every node, in the Python that runs `ray start`."


def release() -> tuple[str, str]:
    """The version, and a digest of the code, as clones of many commits share one version."""
    package, digest = importlib.import_module("tiltyard"), hashlib.sha256()
    folder = Path(package.__path__[0])
    for path in sorted(folder.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text(encoding="utf-8").encode())
    return package.__version__, digest.hexdigest()


class Shell:
    def __init__(
        self, wanted: tuple[str, str], plan: bytes, pieces: dict[int, Any], home: str
    ) -> None:
        self._plan, self._pieces = plan, pieces
        self._node = ray.get_runtime_context().get_node_id()
        self._at_home, self._problem = self._node == home, _mismatch(wanted)
        self._job: Any = None

    def work(self, request: bytes | None, keys: tuple[int, ...], *objects: bytes) -> Any:
        """As the fields of an `Answer`."""
        reply = None
        if request is not None and not self._problem:
            try:
                self._job = self._job or pickle.loads(self._plan)(self._fetch, self._at_home)
                done = self._job.work(pickle.loads(request), dict(zip(keys, objects, strict=True)))
                reply = pickle.dumps(done, pickle.HIGHEST_PROTOCOL)
            except importlib.import_module("tiltyard").TiltyardError as error:
                self._problem = str(error)
            except Exception:
                self._problem = f"The worker has failed.\n{traceback.format_exc().strip()}"
        return self._node, reply, self._problem

    def close(self) -> None:
        if self._job:
            self._job.close()

    def _fetch(self, piece: int) -> Any:
        return ray.get(self._pieces[piece])


def _mismatch(wanted: tuple[str, str]) -> str | None:
    try:
        version, code = release()
    except Exception as error:
        return f"Tiltyard cannot be imported ({error}). {_SAME}"
    if version != wanted[0]:
        return f"It has Tiltyard {version}, and the trainer has {wanted[0]}. {_SAME}"
    if code != wanted[1]:
        return f"Its Tiltyard {version} is from another commit than the trainer's. {_SAME}"
    return None
