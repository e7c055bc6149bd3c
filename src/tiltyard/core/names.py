"""Turns run ids and behavior names into folders that stay in their parent and suit Windows."""

import re
import zlib
from pathlib import Path, PureWindowsPath

from tiltyard.core.errors import ConfigError

_MAX_BYTES = 200  # of 255, which leaves room for a step and suffixes
_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|$)", re.IGNORECASE)
_INVALID_IN_FILE = re.compile(r"[\x00-\x1f\ud800-\udfff]|[. ]$")
_INVALID_IN_BEHAVIOR = re.compile(rf'[<>:"/\\|?*%]|{_INVALID_IN_FILE.pattern}')


def behavior_folder(run: Path, behavior: str) -> Path:
    """Return a behavior's folder in a run. Characters that a path cannot hold are escaped."""
    name = _INVALID_IN_BEHAVIOR.sub(_escape, behavior) or "%"
    if name.lower() in ("run_logs", "configuration.yaml"):
        return run / re.sub("^.", _escape, name)
    return _child(run, name)


def run_folder(results: Path, run_id: str) -> Path:
    """Return a run's folder. Raise `ConfigError` if the id would lead out of `results`."""
    path = PureWindowsPath(run_id)  # the stricter rules, and either kind of slash
    if path.anchor or not path.parts or ".." in path.parts or re.search(r'[<>:"|?*\x00]', run_id):
        raise ConfigError(
            f"The run id '{run_id}' must be a folder name inside the results folder, without "
            '< > : " | ? or *. To save elsewhere, use --results-dir.'
        )
    for part in path.parts:
        results = _child(results, part)
    return results


def _child(parent: Path, name: str) -> Path:
    valid = _INVALID_IN_FILE.sub(_escape, name)
    if _DEVICE.match(valid):
        valid = re.sub("^.", _escape, valid)
    data = valid.encode()
    if len(data) > _MAX_BYTES:
        valid = f"{data[: _MAX_BYTES - 9].decode(errors='ignore')}~{zlib.crc32(data):08x}"
    # A run that exists under the name itself, as it can outside Windows, stays there.
    exists = valid != name and any(folder.name == name for folder in parent.glob("*/"))
    return parent / (name if exists else valid)


def _escape(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"
