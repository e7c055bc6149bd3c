"""`tiltyard sweep`."""

import math
from pathlib import Path
from typing import ClassVar

import pytest

import tiltyard
from tiltyard.cli.main import main
from tiltyard.config.load import load
from tiltyard.review import sweep
from tiltyard.review.space import Space

from support import small, write
from support.scenes import HERE

RATE = {"hyperparameters.learning_rate": {"low": 1e-6, "high": 1e-1, "log": True}}


def run(ranges, *flags, **settings):
    config = write(small(2000) | {"sweep": {"ranges": ranges} | settings})
    return main(["sweep", config, "--env", f"{HERE}:betrayal", "--seed=1", *flags])


class Scripted:
    """In place of a process: a tenth of a run passes at each look, and 1e-3 learns best."""

    started: ClassVar[list] = []
    interrupt_at = None

    def __init__(self, folder, tree, slot, warden):
        self.name, self.slot, self.step, self.ended = folder.name, slot, 0, False
        self.rate = tree["default_settings"]["hyperparameters"]["learning_rate"]
        self.started.append(self)

    @property
    def status(self):
        return 0 if self.ended or self.step == 2000 else None

    def read(self):
        if self.name == self.interrupt_at and self.step:
            raise KeyboardInterrupt
        self.step += 200 * (self.status is None)
        return dict.fromkeys(range(200, self.step + 1, 200), -abs(math.log10(self.rate) + 3))

    def ask_to_end(self):
        self.ended = True

    end = ask_to_end


def test_poor_trials_are_pruned_and_an_interrupted_sweep_goes_on(monkeypatch):
    monkeypatch.setattr(sweep, "TrialRun", Scripted)
    monkeypatch.setattr(sweep, "Scores", lambda *_: Scripted.started[-1])
    monkeypatch.setattr(sweep, "_POLL_S", 0)
    monkeypatch.setattr(Scripted, "interrupt_at", "trial-5")
    assert run(RATE, trials=16, parallel=2) == 130
    before, Scripted.started, Scripted.interrupt_at = Scripted.started, [], None
    assert run(RATE, trials=16) == 1  # it exists
    assert run({"max_steps": [1, 2]}, "--resume") == 1  # other ranges
    assert run(RATE, "--resume", "--trials=20", "--parallel=2") == 0
    assert (before[5].name, before[5].rate) in [(t.name, t.rate) for t in Scripted.started[:2]]
    trials = {trial.name: trial for trial in before + Scripted.started}.values()
    assert (len(trials), {trial.slot for trial in trials}) == (20, {0, 1})
    best = min(trials, key=lambda trial: abs(math.log10(trial.rate) + 3))
    assert best.step == 2000
    assert sum(trial.step < 1200 for trial in trials) > 4
    written = load("results/sweep/best.yaml", {})
    assert (written.default_settings.hyperparameters.learning_rate, written.sweep) == (
        best.rate,
        None,
    )


@pytest.mark.learning
def test_real_trials_find_the_rate_that_learns(capsys):
    assert run({"hyperparameters.learning_rate": [0, 0.01]}, trials=3, parallel=3) == 0
    said = capsys.readouterr().out
    assert "learning_rate 0." in said
    assert "learning_rate 0.01.\n[INFO] Its configuration is" in said
    assert len(list(Path("results/sweep").glob("trial-*/Betrayed.onnx"))) == 3
    assert tiltyard.train("results/sweep/best.yaml").behaviors["Betrayed"].mean_reward > 0.8


def test_keys_take_their_types_and_reach_the_behaviors_they_name():
    ranges = {
        "hyperparameters.num_epoch": {"low": 1, "high": 5},
        "behaviors.v1.0.reward_signals.rnd.strength": {"low": 0, "high": 1},
        "network_settings.normalize": [True, False],
        "environment_parameters.mass": {"low": 1, "high": 2},
    }
    options = load({"behaviors": {"v1.0": {}, "B": {}}, "sweep": {"ranges": ranges}}, {})
    space = Space(options, options.sweep.ranges)
    kinds = [type(each).__name__[:3] for each in space.distributions.values()]
    assert kinds == ["Int", "Flo", "Cat", "Flo"]
    chosen = load(space.configuration(dict(zip(ranges, [4, 0.5, "true", 1.5], strict=True))), {})
    first, second = chosen.behaviors.values()
    assert (first.reward_signals.rnd.strength, second.reward_signals.rnd) == (0.5, None)
    assert (second.hyperparameters.num_epoch, second.network_settings.normalize) == (4, True)
    assert chosen.final_parameters["mass"].sampler_parameters.value == 1.5


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"hyperparameters.learnin_rate": [1]}, "Did you mean 'learning_rate'?"),
        ({"network_settings.units": [1]}, "is no setting"),
        ({"max_steps.x": [1]}, "is no section"),
        ({"hyperparameters.lambd": {"low": 0, "high": 2}}, "less than or equal to 1"),
        ({"max_steps": {"low": 5, "high": 1}}, "low (5) must be below high (1)"),
        ({"max_steps": {"low": 5}}, "either a list of choices, or has `low` and `high`"),
    ],
)
def test_a_bad_range_is_named_before_any_trial(capsys, ranges, message):
    assert run(ranges) == 1
    said = capsys.readouterr().err
    assert said.startswith(("[ERROR] c.yaml, line ", f"[ERROR] The range of '{min(ranges)}'"))
    assert message in said
    assert not Path("results").exists()


def test_a_game_that_cannot_start_ends_the_sweep(capsys):
    assert run(RATE, "--env", "nothing.py", parallel=3) == 1
    assert "The first trials have all failed. There is no file" in capsys.readouterr().err
