"""`tiltyard eval`, and the sample of episodes behind it."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiltyard.cli.main import main
from tiltyard.core.specs import ActionSpec, BehaviorSpec
from tiltyard.core.steps import Steps
from tiltyard.evaluation.episodes import EpisodeSample, estimate, estimate_difference

from support import write
from support.client import walk
from support.scenes import HERE, constant_model

SOURCE = 0, "A"


@pytest.fixture
def evaluate(capsys):
    def run(model, game, *flags):
        env = ["--env", f"{HERE}:{game}"] if game else []
        assert main(["eval", str(model), *env, "--json", *map(str, flags)]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def records(agents, reward=1):
    n, spec = len(agents), BehaviorSpec((), ActionSpec())
    rewards = np.broadcast_to(np.float32(reward), n)
    return Steps.plain(spec, np.array(agents), (), rewards, np.zeros(n, bool)) if n else None


def sampled(size, lengths, slots, new_ids=False, lives=np.inf):
    """The lengths. All slots but the first empty after `lives` episodes."""
    sample, left = EpisodeSample(size, 10**6), {slot: lengths(slot) for slot in range(slots)}
    sample.add(SOURCE, None, records(list(left)))
    played = dict.fromkeys(range(slots), 0)
    for _ in range(10**5):
        if sample.complete:
            assert all(each.reward == each.decisions + 1 for each in sample.episodes)
            return [episode.decisions for episode in sample.episodes]
        left = {agent: steps - 1 for agent, steps in left.items()}
        for agent in (ended := [agent for agent, steps in left.items() if not steps]):
            del left[agent]
            played[slot := agent % slots] += 1
            if not slot or played[slot] < lives:
                left[agent + slots * new_ids] = lengths(slot)
        sample.add(SOURCE, records(ended), records(list(left)))
    pytest.fail("the sample was never complete")


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(1, 5))
def test_each_agent_has_an_equal_quota(lengths, rounds):
    returns = sampled(rounds * len(lengths), lengths.__getitem__, len(lengths))
    assert sorted(returns) == sorted(lengths * rounds)


@given(st.integers(1, 30), st.integers(1, 8), st.booleans(), st.sampled_from([1, 2, np.inf]))
def test_it_has_its_size_however_agents_come_and_go(size, slots, new_ids, lives):
    rng = np.random.default_rng(size)
    assert len(sampled(size, lambda _: rng.integers(1, 6), slots, new_ids, lives)) == size


@pytest.mark.parametrize("new_ids", [False, True])
def test_short_episodes_that_finish_first_do_not_bias_the_mean(new_ids):
    rng = np.random.default_rng(0)
    means = [np.mean(sampled(20, lambda _: rng.choice([1, 21]), 16, new_ids)) for _ in range(100)]
    assert np.mean(means) == pytest.approx(11, abs=0.6)  # the first 20 to end give about 3


def test_episodes_lost_to_a_restart_are_played_again():
    sample = EpisodeSample(2, 100)
    sample.add(SOURCE, None, records([0, 1]))
    sample.add(SOURCE, None, records([0, 1]))
    sample.discard_running(0)
    sample.add(SOURCE, None, records([0, 1], reward=0))
    sample.add(SOURCE, records([0, 1]), None)
    assert [episode.reward for episode in sample.episodes] == [1, 1]


def test_rewards_before_the_first_decision_count():
    sample = EpisodeSample(9, 100)
    sample.add(SOURCE, None, records([0], reward=2))
    unasked = records([1, 2, 3], reward=[5, 0, 0])._replace(group_reward=np.float32([0, 0, 7]))
    sample.add(SOURCE, Steps.join([records([0]), unasked]), None)
    assert [(each.reward, each.decisions) for each in sample.episodes] == [(3, 1), (5, 0), (7, 0)]


def test_the_rest_of_a_cut_episode_is_no_episode():
    sample = EpisodeSample(2, max_decisions=2)
    for _ in range(4):
        sample.add(SOURCE, None, records([0], reward=0))
    sample.add(SOURCE, records([0], reward=9), records([0], reward=0))
    sample.add(SOURCE, records([0]), None)
    assert [(each.reward, each.cut_short) for each in sample.episodes] == [(0, True), (1, False)]


def test_the_intervals_are_students_and_welchs():
    a, b = [1, 4, 2, 8, 5], [0, 1, 0.5]  # with the variances 7.5 and 0.25
    margin = 2.776445 * (7.5 / 5) ** 0.5  # t for 4 degrees of freedom
    assert estimate(a).interval == pytest.approx((4 - margin, 4 + margin))
    margin = 2.6734391 * (7.5 / 5 + 0.25 / 3) ** 0.5  # t for 4.43 degrees of freedom
    assert estimate_difference(a, b).interval == pytest.approx((3.5 - margin, 3.5 + margin))


@pytest.mark.filterwarnings("error")
def test_intervals_of_one_value_and_of_equal_values():
    assert estimate([3]) == (3, None, None)
    assert estimate_difference([3], [1, 2]) == (1.5, None, None)
    assert estimate([3, 3]) == (3, 0, (3, 3))
    assert estimate_difference([3, 3], [1, 1, 1]).interval == (2, 2)
    assert estimate_difference([3, 3], [0, 2]).interval == pytest.approx((-10.706205, 14.706205))


def test_the_mean_return_with_parameters_from_a_flag_or_a_file(evaluate):
    model = constant_model("m.onnx", 0.5)
    found = evaluate(model, "uneven", "--episodes", 8)
    assert (found["mean_return"], found["episodes"], found["mean_length"]) == (3, 8, 6)
    assert found["confidence_interval"][0] < 3 < found["confidence_interval"][1]
    assert evaluate(model, "even", "--parameter", "pay=3")["mean_return"] == 6
    lessons = [
        {"name": "a", "value": 1, "completion_criteria": {"behavior": "Earner"}},
        {"name": "b", "value": 5},
    ]
    config = {
        "environment_parameters": {"pay": {"curriculum": lessons}},
        "env_settings": {"env_path": f"{HERE}:even"},
    }
    assert evaluate(model, None, "--config", write(config))["mean_return"] == 10


def test_an_episode_that_never_ends_is_cut_short_and_said_to_be(evaluate):
    flags = "--episodes", 2, "--max-episode-steps", 50
    found = evaluate(constant_model("m.onnx", 1), "endless", *flags)
    assert (found["mean_return"], found["cut_short"]) == (50, 2)


LATE = """
from tiltyard.game import Agent, Behavior

class Late(Agent):
    def on_episode_begin(self):
        self.pay = self.academy.parameters.get("pay", 0)
    def collect_observations(self, sensor):
        sensor.add(0)
    def on_action_received(self, actions):
        self.add_reward(self.pay + (self.step_count == self.max_step))

def make(academy):
    for steps in (3, 12):
        academy.add(Late(Behavior("Late", observations=1, continuous=1), max_step=steps))
"""


@pytest.mark.parametrize("copies", [1, 2])
def test_an_agent_whose_episodes_are_cut_has_its_quota_of_whole_beginnings(evaluate, copies):
    Path("late.py").write_text(LATE)
    flags = "--env=late.py", "--episodes=20", "--max-episode-steps=10", "--num-envs", copies
    found = evaluate(constant_model("m.onnx", 0), None, *flags)
    assert (found["mean_return"], found["cut_short"], found["mean_length"]) == (0.5, 10, 6.5)


def test_parameters_are_drawn_anew_after_a_cut_episode(evaluate):
    Path("late.py").write_text(LATE.replace("(3, 12)", "(0,)"))
    pay = {"sampler_type": "uniform", "sampler_parameters": {"min_value": 0, "max_value": 1}}
    config = write({"environment_parameters": {"pay": pay}})
    flags = "--env=late.py", "--episodes=60", "--max-episode-steps=1", "--config", config
    found = evaluate(constant_model("m.onnx", 0), None, "--seed=1", *flags)
    assert found["std"] == pytest.approx(12**-0.5, abs=0.08)


def test_episodes_with_a_nan_are_left_out_unless_most_have_one(evaluate, capsys):
    model = constant_model("m.onnx", 1)
    found = evaluate(model, "faulty", "--parameter=faults=0.05", "--seed=1")
    assert (found["mean_return"], found["episodes"]) == (4, 100)
    assert main(["eval", model, "--env", f"{HERE}:faulty", "--parameter=faults=1"]) == 1
    assert "NaN or infinity in most episodes" in capsys.readouterr().err


@pytest.mark.parametrize(("action", "score"), [(0.9, (10, 0, 0)), (0.1, (5, 0, 5))])
def test_two_models_change_sides_halfway(evaluate, action, score):
    flags = "--against", constant_model("b.onnx", 0), "--episodes", 10
    found = evaluate(constant_model("a.onnx", action), "arm_wrestling", *flags)
    assert (found["wins"], found["draws"], found["losses"]) == score
    assert found["against"]["mean_return"] == -found["mean_return"]


def test_without_teams_two_models_are_compared(evaluate):
    flags = "--against", constant_model("b.onnx", 0.25), "--episodes", 5
    found = evaluate(constant_model("a.onnx", 1), "even", *flags)
    assert (found["episodes"], found["against"]["episodes"]) == (5, 5)
    assert found["difference"]["mean"] == 3
    assert "wins" not in found


@pytest.mark.parametrize(("actions", "leader"), [((1, 0.25), "first"), ((0.25, 1), "second")])
def test_the_model_that_is_ahead_is_said_to_lead(capsys, actions, leader):
    first, second = map(constant_model, ["a.onnx", "b.onnx"], actions)
    flags = "--against", str(second), "--episodes", "5", "--env", f"{HERE}:even"
    assert main(["eval", str(first), *flags]) == 0
    assert f"The {leader} leads by 3.000" in capsys.readouterr().out


def test_other_behaviors_play_by_the_models_of_the_same_run(evaluate):
    Path("run").mkdir()
    for name, action in [("A", 0.25), ("A-best", 1), ("B", 0.5)]:
        constant_model(f"run/{name}.onnx", action)
    for model, expected in [("run", {"A": 0.5, "B": 1}), ("run/A-best.onnx", {"A": 2})]:
        behaviors = evaluate(model, "two_kinds")["behaviors"]
        assert {name: each["mean_return"] for name, each in behaviors.items()} == expected


def test_a_unity_game_is_evaluated(editor, evaluate):
    editor(walk)
    found = evaluate(constant_model("m.onnx", 0, observations=2), None, "--episodes", 6)
    assert (found["mean_return"], found["episodes"], found["mean_length"]) == (1, 6, 5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("wide.onnx", "The model takes {'obs_0': [7]}, and the agent gives {'obs_0': [1]}"),
        ("none.onnx", "There is no model none.onnx"),
        (".", "there is no Earner.onnx in .. The models there are: 'wide.onnx'"),
        (__file__, "is not a usable ONNX model"),
    ],
)
def test_bad_models_are_explained(capsys, model, message):
    constant_model("wide.onnx", 0, observations=7)
    assert main(["eval", model, "--env", f"{HERE}:even"]) == 1
    assert message in capsys.readouterr().err
