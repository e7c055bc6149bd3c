"""The file in which Optuna keeps a sweep, with a JSON object on each line."""

import json
from pathlib import Path

from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from tiltyard.core import files
from tiltyard.core.errors import ConfigError

_ENTRY_START = b'{"op_code"'


def open_journal(path: Path) -> JournalStorage:
    """Open it, repairing what a kill may have left. The caller must hold the sweep's lock."""
    Path(f"{path}.lock").unlink(missing_ok=True)
    if path.exists():
        _drop_torn_entries(path)
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))


def _drop_torn_entries(path: Path) -> None:
    """A torn entry is the last, or else a later one was appended to the same line."""
    stored = path.read_bytes()
    lines = stored.splitlines()
    whole = []
    for number, line in enumerate(lines, 1):
        entry = line[max(line.rfind(_ENTRY_START), 0) :]
        if _is_whole(entry):
            whole.append(entry + b"\n")
        elif number < len(lines):
            raise ConfigError(
                f"Line {number} of {path} is damaged, so the sweep cannot go on. Its trials are "
                "untouched. Restore that file, or use another --run-id."
            )
    repaired = b"".join(whole)
    if repaired != stored:
        files.write(path, repaired)


def _is_whole(entry: bytes) -> bool:
    try:
        return isinstance(json.loads(entry), dict)
    except ValueError:
        return False
