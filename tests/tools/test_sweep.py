"""`tiltyard sweep`."""

import json
import math
from pathlib import Path
from typing import ClassVar

import pytest
from tensorboardX import SummaryWriter
from tensorboardX.proto.summary_pb2 import Summary

import tiltyard
from tiltyard.cli.main import main
from tiltyard.config.load import load
from tiltyard.metrics.stats import ELO, EVALUATED, GROUP_REWARD, LENGTH, REWARD
from tiltyard.tools.sweep import study
from tiltyard.tools.sweep.space import Space
from tiltyard.tools.sweep.trial import Scores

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

    def __init__(self, folder, tree, slot, guard):
        self.name, self.slot, self.step, self.ended = folder.name, slot, 0, False
        self.rate = tree["default_settings"]["hyperparameters"]["learning_rate"]
        self.started.append(self)

    @property
    def exit_status(self):
        return 0 if self.ended or self.step == 2000 else None

    def read(self):
        if self.name == self.interrupt_at and self.step:
            raise KeyboardInterrupt
        self.step += 200 * (self.exit_status is None)
        return dict.fromkeys(range(200, self.step + 1, 200), -abs(math.log10(self.rate) + 3))

    def request_stop(self):
        self.ended = True

    def stop(self, grace):
        self.ended = True


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr(Scripted, "started", [])
    monkeypatch.setattr(study, "TrialRun", Scripted)
    monkeypatch.setattr(study, "Scores", lambda *_: Scripted.started[-1])
    monkeypatch.setattr(study, "_POLL_S", 0)


def test_poor_trials_are_pruned_and_an_interrupted_sweep_goes_on(scripted, monkeypatch):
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


@pytest.mark.parametrize(
    ("tear", "trials_again"),
    [
        (lambda log: log[:-1], 0),
        (lambda log: log[:-20], 1),
        (lambda log: log + b'{"op_code":4,"wor', 0),
        (lambda log: log + bytes(50), 0),
        (lambda log: log + b'{"op_code":4,"wor' + log.splitlines(keepends=True)[0], 0),
    ],
    ids=["newline", "result", "entry", "zeros", "appended to"],
)
def test_a_sweep_goes_on_after_a_torn_line(scripted, tear, trials_again):
    assert run(RATE, trials=2) == 0
    journal = Path("results/sweep/study.log")
    journal.write_bytes(tear(journal.read_bytes()))
    assert run(RATE, "--resume", trials=3) == 0
    assert run(RATE, "--resume", trials=4) == 0
    assert len(Scripted.started) == 4 + trials_again
    assert len({trial.name for trial in Scripted.started}) == 4
    assert all(json.loads(line) for line in journal.read_bytes().splitlines())


def test_a_journal_that_is_damaged_further_up_is_named_and_kept(scripted, capsys):
    assert run(RATE, trials=1) == 0
    journal = Path("results/sweep/study.log")
    damaged = journal.read_bytes().replace(b"\n", b"\n?\n", 1)
    journal.write_bytes(damaged)
    assert run(RATE, "--resume", trials=2) == 1
    assert "Line 2 of" in capsys.readouterr().err
    assert journal.read_bytes() == damaged


@pytest.mark.parametrize(
    ("curves", "evaluated", "scores"),
    [
        ({LENGTH: {1: 5}}, False, {}),
        ({LENGTH: {1: 5, 2: 5}, REWARD: {2: 3}}, False, {2: 3}),
        ({REWARD: {1: 1, 2: 3}, GROUP_REWARD: {2: 4}}, False, {2: 7}),
        ({REWARD: {1: 1}, ELO: {1: 1200}}, False, {1: 1200}),
        ({REWARD: {1: 1}, ELO: {1: 1200}}, True, {}),
        ({REWARD: {1: 1}, EVALUATED: {1: 2}}, True, {1: 2}),
    ],
)
def test_a_trial_has_one_kind_of_score_or_none_yet(curves, evaluated, scores):
    with SummaryWriter("trial/A") as writer:
        for tag, curve in curves.items():
            for step, value in curve.items():
                summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
                writer.file_writer.add_summary(summary, step)
    assert Scores(Path("trial"), None, evaluated).read() == scores


@pytest.mark.learning
@pytest.mark.lengthy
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
