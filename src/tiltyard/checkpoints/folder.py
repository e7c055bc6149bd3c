"""A run's folder: where each file goes, and what may be done with a folder that exists."""

import glob
import logging
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from tiltyard.checkpoints import replacement
from tiltyard.checkpoints.legacy import run_folder
from tiltyard.checkpoints.lock import locked
from tiltyard.checkpoints.replay_parts import remove_parts
from tiltyard.config import record
from tiltyard.config.load import dump
from tiltyard.config.run import RunOptions
from tiltyard.core import files, names
from tiltyard.core.errors import CheckpointError, ConfigError, listing, require
from tiltyard.core.version import __version__

log = logging.getLogger(__name__)

FORMAT_VERSION = 1  # of the layout, configuration.yaml and training_status.json
SUFFIX = ".safetensors"
TOURNAMENT = "run_logs/tournament.json"
_REPLAYS = ("last_replay_buffer.npz", "previous_replay_buffer.npz")
_LOCK, _DAMAGED = "trainer.lock", ".damaged"
_CONFIGURATION, _LOGS, _STATUS = "configuration.yaml", "run_logs", "training_status.json"


class RunFolder:
    """Checks the folder when made, and changes nothing in it before `begin`."""

    def __init__(self, options: RunOptions, seed_was_drawn: bool = False) -> None:
        self._options, self._seed_was_drawn = options, seed_was_drawn
        self._run = run = options.checkpoint_settings
        results = Path(run.results_dir).expanduser()
        self.path = names.run_folder(results, run.run_id)
        self._source = results / run.initialize_from if run.initialize_from else None
        if run.initialize_from and not os.path.isdir(results / run.initialize_from):  # noqa: PTH112
            with suppress(ConfigError):  # it may be any path, and not only a run id
                self._source = names.run_folder(results, run.initialize_from)
        self.logs = self.path / _LOGS
        self.status_file = self.logs / _STATUS
        self.timers_file = self.logs / "timers.json"
        self.tournament_file = self.path / TOURNAMENT
        self.evaluation_logs = self.logs / "evaluation"
        self.read_only = run.inference and run.resume
        self.launch = secrets.token_hex(4)  # in the names of this launch's TensorBoard files
        self.begun = False
        self.damaged: list[Path] = []  # checkpoints that a resume has passed over
        self._check()
        self.replacing = not run.resume and self._holds_a_run()  # until the first save

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other trainers out, and finish a replacement that a kill has cut short."""
        if self.read_only:
            yield
            return
        with locked(self.logs / _LOCK, self.path):
            replacement.finish(self.logs, self._remove_earlier_run)
            yield

    @property
    def resumes(self) -> bool:
        return self._run.resume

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
        """The paths of the two replay files, the newer one first."""
        return [self.behavior(name) / file for file in _REPLAYS]

    def resume_points(self) -> list[Path]:
        """The newest checkpoint of each behavior that has one of ours."""
        folders = sorted(self.path.glob("*/")) if self._run.resume else []
        return [path for folder in folders for path in checkpoints(folder)[-1:]]

    def initial_weights(
        self, name: str, init_path: str | None, behaviors: Iterable[str]
    ) -> list[Path]:
        """The checkpoints that a behavior starts from when it is not resumed, the newest first.

        One that is new starts untrained, if the earlier run has another of the game's `behaviors`.
        """
        source = self._source and names.behavior_folder(self._source, name)
        if init_path:
            path = Path(init_path).expanduser()
            return [source / path if source and path.name == init_path else path]
        if source and (found := newest_first(source)):
            return found
        if source and any(newest_first(names.behavior_folder(source.parent, b)) for b in behaviors):
            log.warning(
                "%s has no checkpoint of '%s', so it starts untrained.", source.parent, name
            )
            return []
        if source or self.read_only:
            run = source.parent if source else self.path
            others = [folder.name for folder in run.iterdir() if newest_first(folder)]
            raise CheckpointError(f"{run} has no checkpoint of '{name}'. It has {listing(others)}.")
        if self._run.resume or self._run.inference:
            log.warning("There is no checkpoint of '%s', so it starts untrained.", name)
        return []

    def check_distinct(self, name: str, others: Iterable[str]) -> None:
        """Refuse names that differ only in case, on a disk that ignores case."""
        ignores_case = self.logs.with_name(self.logs.name.upper()).exists()
        for other in others if ignores_case else ():
            if self.behavior(other).name.lower() == self.behavior(name).name.lower():
                raise ConfigError(
                    f"The behaviors '{other}' and '{name}' would share a folder. Rename one."
                )

    def begin(self) -> None:
        """Called when a behavior has taken a step. Nothing of an earlier run is removed here."""
        if self.read_only or self.begun:
            return
        replacement.discard_unfinished(self.logs)
        if self.replacing:
            files.write(self._staging / _CONFIGURATION, self._configuration())
        else:
            self._keep_earlier_records()
            files.write(self.path / _CONFIGURATION, self._configuration())
        for path in self.damaged:
            files.move(path, path.with_name(path.name + _DAMAGED))
        self.begun = True

    def replace_earlier_run(
        self, write_first_save: Callable[[Callable[[Path], Path]], None]
    ) -> None:
        """`write_first_save` is given a function that says where to write each of its files."""
        if not replacement.committed(self.logs):
            for path in self._staging.glob("*/*"):  # of an attempt that failed
                files.remove(path)
            write_first_save(lambda path: self._staging / path.relative_to(self.path))
            replacement.commit(self._staging)
        replacement.finish(self.logs, self._remove_earlier_run)
        self.replacing = False

    def keep_best(self, name: str, step: int) -> Path:
        """Copy the best model and its checkpoint to names that no later save uses."""
        folder = self.behavior(name)
        kept = folder / f"{folder.name}-best-{step}.onnx"
        for path in _best(folder):
            if path.exists():
                files.write(kept.with_suffix(path.suffix), path.read_bytes())
        return kept

    def prune(self, name: str, keep: int, interim: Iterable[int]) -> None:
        """An interim checkpoint does not count, and stays only while it is among the newest two."""
        saved = checkpoints(self.behavior(name))
        temporary = {self.checkpoint(name, step) for step in interim}
        regular = [path for path in saved if path not in temporary]
        for old in [*(regular[:-keep] if keep > 0 else []), *temporary.intersection(saved[:-2])]:
            with suppress(OSError):  # another program has it open; the next save tries again
                _remove_checkpoint(old)
        _remove_unfinished(self.behavior(name))

    def _check(self) -> None:
        run = self._run
        if self._source and not self._source.is_dir():
            raise ConfigError(f"Cannot initialize from {self._source}: {_others(self._source)}")
        if run.resume:
            if not self.path.is_dir():
                raise ConfigError(f"Cannot resume {self.path}: {_others(self.path)}")
            for folder in self.path.iterdir():
                for newest in newest_first(folder)[:1]:
                    if newest.suffix == ".pt":
                        require("torch", "torch", f"Reading {newest}")  # before the game starts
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

    @property
    def _staging(self) -> Path:
        return replacement.staging_folder(self.logs, self.launch)

    def _holds_a_run(self) -> bool:
        """A start that failed, ours or ML-Agents', leaves only logs and its settings."""
        if not self.path.is_dir():
            return self.path.exists()
        for path in self.path.rglob("*"):
            is_record = path.is_relative_to(self.logs) or path == self.path / _CONFIGURATION
            if path.is_file() and not is_record and not path.name.startswith("."):
                return True
        return bool(replacement.committed(self.logs))

    def _configuration(self) -> bytes:
        lines = [f"{record.HEADER}{__version__}, run folder format {FORMAT_VERSION}"]
        if self._seed_was_drawn:
            lines.append(record.DRAWN_SEED)
        return "\n".join([*lines, dump(self._options)]).encode()

    def _keep_earlier_records(self) -> None:
        earlier = self.path / _CONFIGURATION
        if self._run.resume and any(self.path.glob("*/*.pt")) and not self.resume_points():
            records = earlier, self.status_file, self.timers_file
            run_folder.keep_replaced_files(self.path, records, self.logs / "mlagents")
        elif earlier.is_file() and earlier.read_bytes() != self._configuration():
            numbered = (self.logs / f"configuration-{number}.yaml" for number in count(1))
            files.write(next(path for path in numbered if not path.exists()), earlier.read_bytes())

    def _remove_earlier_run(self, staging: Path, launch: str) -> None:
        """Only what a run writes, and would otherwise be mistaken for this run's."""
        for folder in sorted(self.path.glob("*/")):
            if checkpoints(folder) or (staging / folder.name).is_dir():
                _clear(folder, launch)
        records = self.status_file, self.timers_file, self.tournament_file
        for path in [*records, *self.logs.glob("configuration-*.yaml")]:
            files.remove(path)


def configuration_of(run: Path) -> Path | None:
    """The file with the settings that a run was last started with."""
    folders = [*replacement.committed(run / _LOGS), run]
    return next((f / _CONFIGURATION for f in folders if (f / _CONFIGURATION).is_file()), None)


def has_checkpoints(run: Path) -> bool:
    return any(map(newest_first, run.glob("*/"))) or bool(replacement.committed(run / _LOGS))


def checkpoints(folder: Path, suffix: str = SUFFIX) -> list[Path]:
    """The checkpoints in a behavior's folder, oldest first."""
    pattern = re.compile(rf"{re.escape(folder.name)}-([0-9]+){re.escape(suffix)}")
    matches = [(pattern.fullmatch(path.name), path) for path in folder.glob(f"*{suffix}")]
    return [path for _, path in sorted((int(match[1]), path) for match, path in matches if match)]


def _best(folder: Path) -> tuple[Path, Path]:
    """The model and the checkpoint. If a behavior has that model's name, it stays in the folder."""
    name = f"{folder.name}-best"
    home = folder if folder.with_name(name).is_dir() else folder.parent
    return home / f"{name}.onnx", folder / f"{name}{SUFFIX}"


def newest_first(folder: Path) -> list[Path]:
    """A behavior's checkpoints: ours, or if there are none those of ML-Agents."""
    if ours := checkpoints(folder):
        return ours[::-1]
    status_file = folder.parent / _LOGS / _STATUS
    return run_folder.newest_first(folder, checkpoints(folder, ".pt"), status_file)


def _clear(folder: Path, launch: str) -> None:
    """Remove what earlier launches have written of one behavior. The checkpoints go last."""
    saved = checkpoints(folder)
    events = [p for p in folder.glob("events.out.tfevents.*") if f".{launch}." not in p.name]
    best = _best(folder) if _best(folder)[1].exists() else ()
    model = [folder.with_name(f"{folder.name}.onnx")] if saved else []
    for path in [*events, *(folder / name for name in _REPLAYS), *best, *model]:
        files.remove(path)
    remove_parts(folder)
    kept = folder.glob(f"{glob.escape(folder.name)}-best-[0-9]*{SUFFIX}")
    for path in [*kept, *checkpoints(folder, SUFFIX + _DAMAGED), *saved]:
        _remove_checkpoint(path)


def _remove_unfinished(folder: Path) -> None:
    """Remove the files that a kill has left half written, which no later save would replace."""
    for suffix in (SUFFIX, ".onnx"):
        for path in checkpoints(folder, suffix + files.PARTIAL):
            with suppress(OSError):  # the next save tries again
                files.remove(path)


def _remove_checkpoint(path: Path) -> None:
    files.remove(path.with_name(path.name.rpartition(SUFFIX)[0] + ".onnx"))
    files.remove(path)


def _others(missing: Path) -> str:
    runs = sorted(path.name for path in missing.parent.glob("*/"))
    return f"there is no such run. The runs in {missing.parent} are: {listing(runs[:20])}."
