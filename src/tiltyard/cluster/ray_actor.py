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
    package = importlib.import_module("tiltyard")
    digest = hashlib.sha256()
    folder = Path(package.__path__[0])
    for path in sorted(folder.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text(encoding="utf-8").encode())
    return package.__version__, digest.hexdigest()


class JobActor:
    """Creates its job at the first request, and turns the job's exceptions into text."""

    def __init__(
        self, wanted: tuple[str, str], factory: bytes, files: dict[str, Any], trainer_node: str
    ) -> None:
        self._factory = factory
        self._files = files
        self._node = ray.get_runtime_context().get_node_id()
        self._is_local = self._node == trainer_node
        self._problem = _mismatch(wanted)
        self._job: Any = None

    def work(self, request: bytes | None, keys: tuple[int, ...], *objects: bytes) -> Any:
        """Returns the fields of a `Response`."""
        reply = None
        if request is not None and not self._problem:
            try:
                self._job = self._job or pickle.loads(self._factory)(self._download, self._is_local)
                done = self._job.work(pickle.loads(request), dict(zip(keys, objects, strict=True)))
                reply = pickle.dumps(done, pickle.HIGHEST_PROTOCOL)
            except importlib.import_module("tiltyard").TiltyardError as error:
                self._problem = str(error)
            except Exception:
                self._problem = f"The worker has failed.\n{traceback.format_exc().strip()}"
        return {"node": self._node, "reply": reply, "problem": self._problem}

    def close(self) -> None:
        if self._job:
            self._job.close()

    def _download(self, name: str) -> Any:
        return map(ray.get, self._files[name])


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
