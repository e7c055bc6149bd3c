"""NaN and infinity, from the game and from learning."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiltyard
from tiltyard import TiltyardError
from tiltyard.checkpoints import checkpoint
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Steps
from tiltyard.game.driven import DrivenGame
from tiltyard.learn.agent_tracker import Choices
from tiltyard.learn.non_finite import NonFiniteFilter

from support import scalars, small, small_auto
from support.client import agent, walk
from support.games import Quiz, many
from support.tasks import Echo

RUN = Path("results/ppo")
NAN = agent(2, [0, np.nan]), r"Agent 2 of 'Walk' observed nan at index [1] of sensor 'Vec'."
INFINITY = agent(2, [0, 0], reward=np.inf), "Agent 2 of 'Walk' was given the reward inf."


@pytest.mark.parametrize(("record", "message"), [NAN, INFINITY])
def test_it_is_named_and_its_episode_is_dropped(editor, capsys, record, message):
    def scene(client):
        walk(client, steps=50)
        client.step({"Walk?team=0": [agent(2, [0, 0], reward=100)]})
        (action,) = client.step({"Walk?team=0": [record]})["Walk?team=0"]
        assert np.isfinite(action.continuous_actions).all()
        walk(client)

    editor(scene)
    assert tiltyard.train(small(network={"normalize": True})).ended_by == "max_steps"
    assert f"{message} That episode is dropped" in capsys.readouterr().out
    assert scalars(RUN / "Walk")["Environment/Cumulative Reward"] == [(300, 1), (600, 1)]


def test_if_it_keeps_happening_the_run_is_saved_and_stops(editor):
    def scene(client):
        walk(client, steps=100)
        while True:
            client.step({"Walk?team=0": [NAN[0]]})

    editor(scene)
    with pytest.raises(TiltyardError, match=r"index \[1\] of sensor 'Vec'. This keeps happening"):
        tiltyard.train(small())
    assert checkpoint.read(RUN / "Walk/Walk-396.safetensors").tensors["adam.count"] > 0


class Flaky(Quiz):
    def collect_observations(self, sensor):
        sensor.add(np.nan if self.academy.rng.random() < 0.02 else self.shown, self.age)


@pytest.mark.learning
@pytest.mark.parametrize(
    "config",
    [
        small(12_000, {}, {"normalize": True, "memory": {"sequence_length": 2, "memory_size": 8}}),
        small(12_000, trainer_type="poca"),
        small_auto(2500),
    ],
    ids=["ppo with memory", "poca", "auto"],
)
@pytest.mark.lengthy
def test_a_python_game_with_a_nan_now_and_then_is_learned(local, capsys, config):
    env = local(lambda seed: DrivenGame(many(Flaky, branches=1), seed))
    assert tiltyard.train(config, env=env, seed=1).behaviors["Quiz"].mean_reward > 0.85
    said = capsys.readouterr().out
    assert 3 < said.count("observed nan at index [0]") < 12
    assert "An update" not in said


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans(), st.booleans()), max_size=19))
def test_the_screen_passes_all_of_an_episode_up_to_its_first_fault(records):
    spec = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1))
    screen, spoiled = NonFiniteFilter("A", spec), set()
    for who, ends, faulty in records:
        obs, zeros = np.float32([[np.nan if faulty else 1]]), np.zeros((1, 1), "f")
        steps = Steps.plain(spec, np.array([who]), (obs,), zeros[0], np.zeros(1, bool))
        parts = (steps, None) if ends else (None, (steps, Choices(zeros, zeros, zeros)))
        dropped, *passed = screen.filter((0, "A"), *parts)
        assert dropped == [who] * (faulty and who not in spoiled)
        assert any(passed) == (not faulty and who not in spoiled)
        spoiled = spoiled - {who} if ends else spoiled | ({who} if faulty else set())


class Jackpot(Echo):
    """Once, a reward that is finite, and whose square is not."""

    played = 0

    def step(self, actions):
        report, self.played = super().step(actions), self.played + 1
        for steps in report.terminals.values() if self.played == 20 else ():
            steps.reward[0] = 1e37
        return report


@pytest.mark.parametrize("threaded", [False, True])
def test_an_update_that_is_not_finite_is_skipped_and_learning_goes_on(local, capsys, threaded):
    env = local(lambda seed: Jackpot(seed, branches=1))
    result = tiltyard.train(small(8000, threaded=threaded), env=env, seed=1)
    assert result.behaviors["Task"].mean_reward > 0.9
    assert "An update of 'Task' was not finite, and is skipped" in capsys.readouterr().out
    assert scalars(RUN / "Task")["Policy/Skipped Updates"] == [(4000, 1)]


@pytest.mark.parametrize("threaded", [False, True])
def test_weights_that_diverge_are_never_saved(local, threaded):
    config = small(10**6, reward_signals={"extrinsic": {"strength": 1e38}}, threaded=threaded)
    with pytest.raises(TiltyardError, match="diverged: 10 updates in a row"):
        tiltyard.train(config, env=local(lambda seed: Echo(seed, branches=1)))
    (path,) = RUN.glob("Task/*[0-9].safetensors")
    assert checkpoint.read(path).tensors["adam.count"] == 0
    with pytest.raises(TiltyardError, match="was not written, because w is not finite"):
        checkpoint.write(path, {"w": np.array([np.inf])}, 1, {})
