"""A run's folder: where each file goes, and what may be done with a folder that exists."""

import logging
import os
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from tiltyard.config.load import dump
from tiltyard.config.run import RunOptions
from tiltyard.core import files, names
from tiltyard.core.errors import CheckpointError, ConfigError, listing, require
from tiltyard.core.version import __version__
from tiltyard.run.lock import locked

log = logging.getLogger(__name__)

FORMAT_VERSION = 1  # of the layout, configuration.yaml and training_status.json
SUFFIX = ".safetensors"
_REPLAYS = ("last_replay_buffer.npz", "previous_replay_buffer.npz")
_LOCK, _DAMAGED = "trainer.lock", ".damaged"


class RunFolder:
    """Checks the folder when made, and changes nothing in it before `begin`."""

    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._run = run = options.checkpoint_settings
        results = Path(run.results_dir).expanduser()
        self.path = names.run_folder(results, run.run_id)
        self._source = results / run.initialize_from if run.initialize_from else None
        if run.initialize_from and not os.path.isdir(results / run.initialize_from):  # noqa: PTH112
            with suppress(ConfigError):  # it may be any path, and not only a run id
                self._source = names.run_folder(results, run.initialize_from)
        self.logs = self.path / "run_logs"
        self.status_file = self.logs / "training_status.json"
        self.timers_file = self.logs / "timers.json"
        self.evaluation_logs = self.logs / "evaluation"
        self.read_only = run.inference and run.resume
        self.begun = False
        self.damaged: list[Path] = []  # checkpoints that a resume has passed over
        self._check()

    def claimed(self) -> AbstractContextManager[None]:
        return nullcontext() if self.read_only else locked(self.logs / _LOCK, self.path)

    def behavior(self, name: str) -> Path:
        return names.behavior_folder(self.path, name)

    def model(self, name: str) -> Path:
        return self.path / f"{self.behavior(name).name}.onnx"

    def checkpoint(self, name: str, step: int) -> Path:
        return (folder := self.behavior(name)) / f"{folder.name}-{step}{SUFFIX}"

    def best_model(self, name: str) -> Path:
        return _best(self.behavior(name))[0]

    def best_checkpoint(self, name: str) -> Path:
        return _best(self.behavior(name))[1]

    def replays(self, name: str) -> list[Path]:
        """The newer first."""
        return [self.behavior(name) / file for file in _REPLAYS]

    def resume_points(self) -> list[Path]:
        """The newest checkpoint of each behavior that has one of ours."""
        folders = sorted(self.path.glob("*/")) if self._run.resume else []
        return [path for folder in folders for path in checkpoints(folder)[-1:]]

    def resume_point(self, name: str) -> Path | None:
        return _newest(self.behavior(name)) if self._run.resume else None

    def initial_weights(self, name: str, init_path: str | None) -> Path | None:
        """The checkpoint that a behavior starts from when it is not resumed, if any."""
        source = self._source and names.behavior_folder(self._source, name)
        if init_path:
            path = Path(init_path).expanduser()
            return source / path if source and path.name == init_path else path
        if source and (newest := _newest(source)):
            return newest
        if source or self.read_only:
            run = source.parent if source else self.path
            others = [folder.name for folder in run.iterdir() if _newest(folder)]
            raise CheckpointError(f"{run} has no checkpoint of '{name}'. It has {listing(others)}.")
        if self._run.resume or self._run.inference:
            log.warning("There is no checkpoint of '%s', so it starts untrained.", name)
        return None

    def check_distinct(self, name: str, others: Iterable[str]) -> None:
        ignores_case = self.logs.with_name(self.logs.name.upper()).exists()
        for other in others if ignores_case else ():
            if self.behavior(other).name.lower() == self.behavior(name).name.lower():
                raise ConfigError(
                    f"The behaviors '{other}' and '{name}' would share a folder. Rename one."
                )

    def begin(self, behaviors: Iterable[str]) -> None:
        """Called when these have shown that they fit: only now is an earlier run replaced."""
        if self.read_only:
            return
        if not self.begun:
            if self._run.resume and any(self.path.glob("*/*.pt")) and not self.resume_points():
                self._keep_originals()
            # First, so that a disk which is full leaves an earlier run whole.
            header = f"# Tiltyard {__version__}, run folder format {FORMAT_VERSION}\n"
            files.write(self.path / "configuration.yaml", (header + dump(self._options)).encode())
            if not self._run.resume:
                self._remove_earlier_run()
            for path in self.damaged:
                path.replace(path.with_name(path.name + _DAMAGED))
            self.begun = True
        for folder in map(self.behavior, behaviors):
            (_remove_unfinished if self._run.resume else _clear)(folder)

    def prune(self, name: str, keep: int, interim: Iterable[int]) -> None:
        """An interim checkpoint does not count, and stays only while it is among the newest two."""
        saved = checkpoints(self.behavior(name))
        brief = {self.checkpoint(name, step) for step in interim}
        regular = [path for path in saved if path not in brief]
        for old in [*(regular[:-keep] if keep > 0 else []), *brief.intersection(saved[:-2])]:
            with suppress(OSError):  # another program has it open; the next save tries again
                _remove_checkpoint(old)

    def _check(self) -> None:
        run = self._run
        if self._source and not self._source.is_dir():
            raise ConfigError(f"Cannot initialize from {self._source}: {_others(self._source)}")
        if run.resume:
            if not self.path.is_dir():
                raise ConfigError(f"Cannot resume {self.path}: {_others(self.path)}")
            for folder in self.path.iterdir():
                if (newest := _newest(folder)) and newest.suffix == ".pt":
                    require("torch", "torch", f"Reading {newest}")  # before the game is started
            return
        if self._holds_a_run() and (not run.force or run.inference):
            replace = "" if run.inference else ", --force to replace it"
            raise ConfigError(
                f"The run folder {self.path} already exists. Use --resume to go on with it"
                f"{replace}, or another --run-id."
            )
        behaviors = self._options.configured
        sources = [self._source, *(Path(b.init_path) for b in behaviors if b.init_path)]
        if any(s and s.resolve().is_relative_to(self.path.resolve()) for s in sources):
            raise ConfigError(
                f"This would replace {self.path}, which it takes its weights from. "
                "Use --resume, or another --run-id."
            )

    def _holds_a_run(self) -> bool:
        """A start that failed leaves only the players' logs, which are no reason to refuse."""
        if not self.path.is_dir():
            return self.path.exists()
        only_logs = list(self.path.iterdir()) == [self.logs]
        found = (path for path in self.logs.rglob("*") if path != self.evaluation_logs)
        harmless = (file.match("Player-*.log") or file.name == _LOCK for file in found)
        return not (only_logs and all(harmless))

    def _keep_originals(self) -> None:
        """Of a run of ML-Agents, copy the few files that ours will replace."""
        replaced = [self.path / "configuration.yaml", self.status_file, self.timers_file]
        for path in [*replaced, *self.path.glob("*.onnx")]:
            if path.is_file() and not (copy := self.logs / "mlagents" / path.name).exists():
                files.write(copy, path.read_bytes())
        log.info(
            "Taking over a run of ML-Agents. %s keeps the files that will be replaced.",
            self.logs / "mlagents",
        )

    def _remove_earlier_run(self) -> None:
        """Only what a run writes, and would otherwise be mistaken for this run's."""
        for folder in filter(checkpoints, sorted(self.path.glob("*/"))):
            _clear(folder)
        self.status_file.unlink(missing_ok=True)
        self.timers_file.unlink(missing_ok=True)


def checkpoints(folder: Path, suffix: str = SUFFIX) -> list[Path]:
    """Those in a behavior's folder, oldest first."""
    pattern = re.compile(rf"{re.escape(folder.name)}-([0-9]+){re.escape(suffix)}")
    matches = [(pattern.fullmatch(path.name), path) for path in folder.glob(f"*{suffix}")]
    return [path for _, path in sorted((int(match[1]), path) for match, path in matches if match)]


def _best(folder: Path) -> tuple[Path, Path]:
    """The model and the checkpoint. If a behavior has that model's name, it stays in the folder."""
    name = f"{folder.name}-best"
    home = folder if folder.with_name(name).is_dir() else folder.parent
    return home / f"{name}.onnx", folder / f"{name}{SUFFIX}"


def _newest(folder: Path) -> Path | None:
    """Ours, if the run has been taken over. ML-Agents overwrites `checkpoint.pt` in place."""
    found = checkpoints(folder) or checkpoints(folder, ".pt") or [*folder.glob("checkpoint.pt")]
    if not found and any(folder.glob("*.ckpt*")):
        raise CheckpointError(
            f"{folder} holds checkpoints of TensorFlow, which cannot be read. Nothing was changed. "
            "Start a new run with another --run-id."
        )
    return found[-1] if found else None


def _clear(folder: Path) -> None:
    """Remove what runs have written of one behavior."""
    if saved := checkpoints(folder):
        folder.with_name(f"{folder.name}.onnx").unlink(missing_ok=True)
    for path in saved + checkpoints(folder, SUFFIX + _DAMAGED):
        _remove_checkpoint(path)
    best = _best(folder) if _best(folder)[1].exists() else ()
    for path in [*folder.glob("events.out.tfevents.*"), *(folder / n for n in _REPLAYS), *best]:
        path.unlink(missing_ok=True)
    _remove_unfinished(folder)


def _remove_unfinished(folder: Path) -> None:
    """What a kill has left half written, and no later save would replace."""
    for suffix in (SUFFIX, ".onnx"):
        for path in checkpoints(folder, suffix + files.PARTIAL):
            path.unlink()


def _remove_checkpoint(path: Path) -> None:
    path.with_name(path.name.rpartition(SUFFIX)[0] + ".onnx").unlink(missing_ok=True)
    path.unlink()


def _others(missing: Path) -> str:
    runs = sorted(path.name for path in missing.parent.glob("*/"))
    return f"there is no such run. The runs in {missing.parent} are: {listing(runs[:20])}."
