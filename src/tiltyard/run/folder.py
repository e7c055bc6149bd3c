"""A run's folder: where each file goes, and what may be done with a folder that exists."""

import logging
import re
from pathlib import Path, PureWindowsPath

from tiltyard.config.load import dump
from tiltyard.config.run import RunOptions
from tiltyard.core import files
from tiltyard.core.errors import CheckpointError, ConfigError, listing, require
from tiltyard.core.version import __version__

log = logging.getLogger(__name__)

FORMAT_VERSION = 1  # of the layout, configuration.yaml and training_status.json
SUFFIX = ".safetensors"
_REPLAY = "last_replay_buffer.npz"


class RunFolder:
    """Checks the folder when made, and changes nothing in it before `begin`."""

    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._run = run = options.checkpoint_settings
        results = Path(run.results_dir).expanduser()
        self.path = results / _relative(run.run_id)
        self._source = results / run.initialize_from if run.initialize_from else None
        self.logs = self.path / "run_logs"
        self.status_file = self.logs / "training_status.json"
        self.timers_file = self.logs / "timers.json"
        self.read_only = run.inference and run.resume
        self.begun = False
        self._check()

    def behavior(self, name: str) -> Path:
        return self.path / files.file_name(name)

    def model(self, name: str) -> Path:
        return self.path / f"{files.file_name(name)}.onnx"

    def checkpoint(self, name: str, step: int) -> Path:
        return self.behavior(name) / f"{files.file_name(name)}-{step}{SUFFIX}"

    def replay(self, name: str) -> Path:
        return self.behavior(name) / _REPLAY

    def resume_point(self, name: str) -> Path | None:
        return _newest(self.behavior(name)) if self._run.resume else None

    def initial_weights(self, name: str, init_path: str | None) -> Path | None:
        """The checkpoint that a behavior starts from when it is not resumed, if any."""
        source = self._source and self._source / files.file_name(name)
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

    def begin(self) -> None:
        """Called once the game has shown that it fits: only now is an earlier run replaced."""
        if not (self.begun or self.read_only):
            if not self._run.resume:
                self._remove_earlier_run()
            elif any(self.path.glob("*/*.pt")) and not any(self.path.glob(f"*/*{SUFFIX}")):
                self._keep_originals()
            header = f"# Tiltyard {__version__}, run folder format {FORMAT_VERSION}\n"
            files.write(self.path / "configuration.yaml", (header + dump(self._options)).encode())
        self.begun = True

    def prune(self, name: str, keep: int) -> None:
        for old in checkpoints(self.behavior(name))[:-keep] if keep > 0 else []:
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
        behaviors = filter(
            None, [self._options.default_settings, *self._options.behaviors.values()]
        )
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
        return not (only_logs and all(file.match("Player-*.log") for file in self.logs.iterdir()))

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
        for folder in sorted(self.path.glob("*/")):
            if saved := checkpoints(folder):
                folder.with_name(f"{folder.name}.onnx").unlink(missing_ok=True)
            for path in saved:
                _remove_checkpoint(path)
            (folder / _REPLAY).unlink(missing_ok=True)
            for path in folder.glob("events.out.tfevents.*"):
                path.unlink()
        self.status_file.unlink(missing_ok=True)
        self.timers_file.unlink(missing_ok=True)


def checkpoints(folder: Path, suffix: str = SUFFIX) -> list[Path]:
    """Those in a behavior's folder, oldest first."""
    pattern = re.compile(rf"{re.escape(folder.name)}-([0-9]+)")
    matches = [(pattern.fullmatch(path.stem), path) for path in folder.glob(f"*{suffix}")]
    return [path for _, path in sorted((int(match[1]), path) for match, path in matches if match)]


def _newest(folder: Path) -> Path | None:
    """Ours, if the run has been taken over. ML-Agents overwrites `checkpoint.pt` in place."""
    found = checkpoints(folder) or checkpoints(folder, ".pt") or [*folder.glob("checkpoint.pt")]
    if not found and any(folder.glob("*.ckpt*")):
        raise CheckpointError(
            f"{folder} holds checkpoints of TensorFlow, which cannot be read. Nothing was changed. "
            "Start a new run with another --run-id."
        )
    return found[-1] if found else None


def _remove_checkpoint(path: Path) -> None:
    path.with_suffix(".onnx").unlink(missing_ok=True)
    path.unlink()


def _relative(run_id: str) -> Path:
    path = PureWindowsPath(run_id)  # the stricter rules, and either kind of slash
    if path.anchor or not path.parts or ".." in path.parts or re.search(r'[<>:"|?*\x00]', run_id):
        raise ConfigError(
            f"The run id '{run_id}' must be a folder name inside the results folder, without "
            '< > : " | ? or *. To save elsewhere, use --results-dir.'
        )
    return Path(*path.parts)


def _others(missing: Path) -> str:
    runs = sorted(path.name for path in missing.parent.glob("*/"))
    return f"there is no such run. The runs in {missing.parent} are: {listing(runs[:20])}."
