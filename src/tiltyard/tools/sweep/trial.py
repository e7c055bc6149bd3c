"""One trial of a sweep: an ordinary run, in a process of its own."""

import sys
from pathlib import Path
from statistics import fmean
from typing import Any

from tiltyard.config.load import dump, load
from tiltyard.config.trainers import DEFAULT_MAX_STEPS
from tiltyard.core import files, names
from tiltyard.envs.process_guard import ProcessGuard
from tiltyard.envs.processes import ChildProcess, read_tail
from tiltyard.metrics import history
from tiltyard.metrics.stats import ELO, EVALUATED, GROUP_REWARD, REWARD

GRACE_S = 30  # for a trial to save and exit
_MIN_SUMMARIES = 10
_LAST_SHARE = 4


class TrialRun(ChildProcess):
    """`tiltyard train` with the settings in `tree`. A folder that has a run in it is resumed.

    Trials that run at the same time need different slots, which gives them different ports.
    """

    def __init__(self, folder: Path, tree: dict[str, Any], slot: int, guard: ProcessGuard) -> None:
        options = load(tree, {})
        env = options.env_settings
        ports = env.num_envs + (options.evaluation.num_envs if options.evaluation else 0)
        tree = options.model_dump(mode="json")
        for each in filter(None, [tree["default_settings"], *tree["behaviors"].values()]):
            each.setdefault("max_steps", DEFAULT_MAX_STEPS)  # trials compare at equal lengths
            often = max(each["max_steps"] // _MIN_SUMMARIES, 1)
            each["summary_freq"] = min(each["summary_freq"], often)
        flags = {
            "results_dir": folder.parent,
            "run_id": folder.name,
            "base_port": env.base_port + slot * ports,
        }
        self.log = log_of(folder)
        settings = self.log.with_suffix(".yaml").absolute()
        files.write(settings, dump(load(tree, flags)).encode())
        mode = "--resume" if any(folder.glob("*/*-[0-9]*.safetensors")) else "--force"
        command = [sys.executable, "-P", "-Xutf8", "-m", "tiltyard", "train", str(settings), mode]
        with self.log.open("ab") as output:
            super().__init__(command, guard, stdout=output, stderr=output)

    @property
    def error(self) -> str:
        """Why it has failed."""
        return last_error(self.log)


class Scores:
    """Reads a trial's scores, by step, from the TensorBoard files in its folder."""

    def __init__(self, folder: Path, behavior: str | None, evaluated: bool) -> None:
        self._folder = folder
        self._behavior = behavior
        self._evaluated = evaluated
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
    """Only POCA logs the group's reward separately."""
    own = curves.get(REWARD, {})
    group = curves.get(GROUP_REWARD)
    if group is None:
        return own
    return {step: reward + group[step] for step, reward in own.items() if step in group}


def log_of(folder: Path) -> Path:
    """The file that gets the output of the trial in this folder."""
    return folder.parent / "logs" / f"{folder.name}.log"


def last_error(log: Path) -> str:
    """The last error message in a trial's log, or else the end of the log."""
    return read_tail(log).rpartition("[ERROR] ")[2].strip()[-500:]


def final_score(scores: history.Curve) -> float:
    """The mean of the last quarter, which one lucky summary cannot make."""
    return fmean([*scores.values()][-max(len(scores) // _LAST_SHARE, 1) :])
