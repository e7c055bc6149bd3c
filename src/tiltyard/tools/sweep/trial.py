"""One trial of a sweep: an ordinary run, in a process of its own."""

import signal
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil

from tiltyard.config.load import dump, load
from tiltyard.core import files, names
from tiltyard.envs.process_guard import ProcessGuard, kill_family
from tiltyard.metrics import history
from tiltyard.metrics.stats import ELO, EVALUATED, GROUP_REWARD, REWARD

_LEAST_SUMMARIES, _LAST_SHARE, GRACE_S = 10, 4, 30
_OWN_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
_END = getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM)


class TrialRun:
    def __init__(self, folder: Path, tree: dict[str, Any], slot: int, guard: ProcessGuard) -> None:
        """A folder that has a run in it is resumed."""
        options = load(tree, {})
        env, evaluation = options.env_settings, options.evaluation
        ports = env.num_envs + (evaluation.num_envs if evaluation else 0)
        tree = options.model_dump(mode="json")
        for each in filter(None, [tree["default_settings"], *tree["behaviors"].values()]):
            often = max(each["max_steps"] // _LEAST_SUMMARIES, 1)
            each["summary_freq"] = min(each["summary_freq"], often)
        resume = any(folder.glob("*/*-[0-9]*.safetensors"))
        flags = {"results_dir": folder.parent, "run_id": folder.name}
        flags |= {"base_port": env.base_port + slot * ports}
        self.log = log_of(folder)
        settings = self.log.with_suffix(".yaml")
        files.write(settings, dump(load(tree, flags)).encode())
        with self.log.open("ab") as output:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-X",
                    "utf8",
                    "-m",
                    "tiltyard",
                    "train",
                    settings.absolute(),
                    "--resume" if resume else "--force",
                ],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                creationflags=_OWN_GROUP,
            )
        self._handle = psutil.Process(self._process.pid)
        guard.watch(self._process.pid)

    @property
    def status(self) -> int | None:
        return self._process.poll()

    @property
    def last_words(self) -> str:
        return last_words(self.log)

    def ask_to_end(self) -> None:
        """It saves first."""
        self._process.send_signal(_END)

    def end(self) -> None:
        try:
            self._process.wait(GRACE_S)
        except subprocess.TimeoutExpired:
            kill_family(self._handle)
            self._process.wait()


class Scores:
    """What a trial's folder has in it so far."""

    def __init__(self, folder: Path, behavior: str | None, evaluated: bool) -> None:
        self._folder, self._behavior, self._evaluated = folder, behavior, evaluated
        self._sizes: dict[Path, int] = {}
        self._scores: history.Curve = {}

    def read(self) -> history.Curve:
        """Evaluations if the run has them, or else the rating, or else the reward with the group's.

        It is empty until there is one of those.
        """
        sizes = {path: path.stat().st_size for path in self._folder.glob("*/events.out.tfevents.*")}
        if sizes and sizes != self._sizes:
            named = self._behavior and names.behavior_folder(self._folder, self._behavior)
            curves = history.curves(named or min(sizes).parent)
            self._sizes = sizes
            if self._evaluated:
                self._scores = curves.get(EVALUATED, {})
            else:
                self._scores = curves.get(ELO) or _rewards(curves)
        return self._scores


def _rewards(curves: history.Curves) -> history.Curve:
    """Only POCA logs the group's reward apart."""
    own, group = curves.get(REWARD, {}), curves.get(GROUP_REWARD)
    if group is None:
        return own
    return {step: reward + group[step] for step, reward in own.items() if step in group}


def log_of(folder: Path) -> Path:
    return folder.parent / "logs" / f"{folder.name}.log"


def last_words(log: Path) -> str:
    text = log.read_text(encoding="utf-8", errors="replace")
    return text.rpartition("[ERROR] ")[2].strip()[-500:]


def value(scores: history.Curve) -> float:
    """The mean of the last quarter, which one lucky summary cannot make."""
    return fmean([*scores.values()][-max(len(scores) // _LAST_SHARE, 1) :])
