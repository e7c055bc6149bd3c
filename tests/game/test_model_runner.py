"""Playing exported models inside a game."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tiltyard import TiltyardError
from tiltyard.game import Academy, Agent, Behavior, Sensor
from tiltyard.game.models.runner import ModelRunner
from tiltyard.nets.graph import Graph

from support import SHARED, STORED, needs_shared
from support.agents import Diarist, rows

MODEL = STORED / "format-1/Task.onnx"
CORPUS = {
    "3DBall": ([(8,)], 2, []),
    "Ant": ([(21,), (120,)], 0, [7, 5]),
    "Basic": ([(20,)], 0, [3]),
    "GridFoodCollector": ([(5, 40, 40)], 3, [2]),
    "GridWorldColab": ([(3, 64, 84)], 0, [5]),
    "Hallway": ([(105,), (3,)], 0, [5]),
    "Sorter": ([(20, 23), (10,), (8,)], 0, [3, 3, 3]),
    "hybrid_2c_2_3d": ([(8,)], 2, [2, 3]),
}


class Fixed(Sensor):
    def __init__(self, name, values):
        super().__init__(name, np.shape(values))
        self.values = values

    def observe(self):
        return self.values


class Player(Agent):
    def mask_actions(self, mask):
        if self.behavior.branches[0] > 2:
            mask.forbid(0, 0)


def play(model, observations, continuous=0, branches=(), agents=1, seed=0, **options):
    academy = Academy(seed=seed)
    behavior = Behavior("A", continuous=continuous, branches=branches, model=model, **options)
    sensors = [Fixed(f"s{i}", values) for i, values in enumerate(observations)]
    return academy, [academy.add(Player(behavior, sensors=sensors)) for _ in range(agents)]


def history(academy, agents, steps=8):
    actions = []
    for _ in range(steps):
        academy.step()
        actions.append([np.r_[*agent.last_actions] for agent in agents])
    return np.array(actions)


@needs_shared
def test_the_corpus_is_covered():
    assert {path.stem for path in (SHARED / "corpus/models").glob("*.onnx")} == set(CORPUS)


@needs_shared
@pytest.mark.parametrize("name", CORPUS)
def test_real_models_play_with_seeds_masks_and_a_deterministic_mode(name):
    shapes, continuous, branches = CORPUS[name]
    rng, path = np.random.default_rng(0), SHARED / f"corpus/models/{name}.onnx"
    obs = [0.1 * rng.random(shape, np.float32) for shape in shapes]

    def played(**options):
        return history(*play(path, obs, continuous, branches, agents=30, **options))

    sampled, likeliest = played(seed=1), played(deterministic=True)
    np.testing.assert_array_equal(sampled, played(seed=1))
    certain = name in ("Basic", "GridWorldColab")  # of one action, whatever the seed
    assert np.array_equal(sampled, played(seed=2)) == certain
    np.testing.assert_allclose(likeliest, likeliest[:, :1].repeat(30, axis=1), atol=1e-5)
    np.testing.assert_array_equal(likeliest, played(deterministic=True, seed=2))
    assert (np.abs(sampled[..., :continuous]) <= 1).all()
    assert (sampled[..., continuous:] < branches).all()
    assert not branches or branches[0] == 2 or sampled[..., continuous].min() > 0


def test_our_own_model_gives_what_onnxruntime_does_in_one_call_for_all(monkeypatch):
    batches, decide = [], ModelRunner.decide
    monkeypatch.setattr(
        ModelRunner, "decide", lambda self, s: batches.append(len(s.agent)) or decide(self, s)
    )
    actions = history(*play(MODEL, [[1, 0, 1]], 1, [2], agents=5, deterministic=True), steps=2)
    names = ["deterministic_continuous_actions", "deterministic_discrete_actions"]
    feed = {"obs_0": np.float32([[1, 0, 1]]), "action_masks": np.ones((1, 2), np.float32)}
    expected = np.c_[*onnxruntime.InferenceSession(MODEL).run(names, feed)]
    assert actions[0, 0] == pytest.approx(expected[0], abs=1e-6)
    assert batches == [5, 5]


def write(build, version=3, **constants):
    graph = Graph()
    for name, value in {"version_number": [version], "memory_size": [0], **constants}.items():
        graph.constant_output(name, value)
    for name, value in build(graph).items():
        graph.output(name, graph.op("Identity", value), None)
    onnx.save(graph.model(), "m.onnx")
    return "m.onnx"


def counter(graph):
    """Acts with the sum of all that it has observed in the episode."""
    memory = graph.op("Flatten", graph.input("recurrent_in", [1, 1]))
    total = graph.op("Add", graph.input("obs_0", [1]), memory)
    return {"continuous_actions": total, "recurrent_out": graph.op("Unsqueeze", total, axes=[1])}


def test_memory_is_kept_for_each_agent_and_cleared_with_its_episode():
    academy, agents = play(write(counter, continuous_action_output_shape=[1]), [[1]], 1, agents=2)
    assert history(academy, agents, 2)[-1].ravel().tolist() == [2, 2]
    agents[0].end_episode()
    agents[0].requester = None  # so that its end and its next decision are in different batches
    academy.step()
    agents[0].request_decision()
    assert history(academy, agents, 1).ravel().tolist() == [1, 4]
    academy.reset()
    assert history(academy, agents[1:], 1).ravel().tolist() == [1]


def test_the_oldest_names_with_joined_vectors_an_image_and_epsilon():
    def build(graph):
        image = graph.op("Flatten", graph.input("visual_observation_0", [1, 2, 3]))  # H, W, C
        seen = graph.op("Concat", graph.input("vector_observation", [3]), image, axis=1)
        return {"action": graph.op("Add", seen, graph.input("epsilon", [9]))}

    model = write(build, 2, action_output_shape=[9], is_continuous_control=[1])
    obs = [[7, 8], np.arange(6).reshape(3, 1, 2), [9]]
    expected = [7, 8, 9, 0, 2, 4, 1, 3, 5]
    assert history(*play(model, obs, 9, deterministic=True), 1).ravel().tolist() == expected
    assert (history(*play(model, obs, 9, agents=50)) - expected).std() == pytest.approx(1, abs=0.05)


def test_version_2_gives_log_probabilities_to_draw_from():
    def build(graph):
        graph.input("action_masks", [5])
        return {"discrete_actions": graph.op("Log", graph.input("vector_observation", [5]))}

    model = write(build, 2, discrete_action_output_shape=[5])
    drawn = history(*play(model, [[0.6, 0.1, 0.3, 0.9, 0.1]], 0, [3, 2], agents=400))
    assert drawn.mean(axis=(0, 1)) == pytest.approx([1.75, 0.1], abs=0.03)


def test_a_model_for_barracuda_gets_its_entities_as_barracuda_lays_them_out():
    def build(graph):
        rows = graph.op("Transpose", graph.input("obs_0", [2, 3]), perm=[0, 2, 1])
        return {"continuous_actions": graph.op("Flatten", rows)}

    model = write(build, continuous_action_output_shape=[6])
    assert history(*play(model, [[[0, 1, 2], [3, 4, 5]]], 6), 1).ravel().tolist() == [
        0,
        1,
        2,
        3,
        4,
        5,
    ]


def test_the_trainer_comes_before_the_model_and_that_before_the_heuristic(drive):
    model = write(
        lambda g: {"continuous_actions": g.op("Exp", g.input("obs_0", [1]))},
        continuous_action_output_shape=[1],
    )

    def make(academy):
        policies = ["default", "model", "heuristic"]
        behaviors = [
            Behavior("A", observations=1, continuous=1, model=model, policy=p) for p in policies
        ]
        return [academy.add(Diarist(behavior=behavior)) for behavior in behaviors]

    driver = drive(make)
    assert [row[0] for row in rows(driver.step(-1), "decisions")] == [0]
    driver.step(-1)
    assert [agent.value for agent in driver.made] == pytest.approx([-2, 1 + np.e, 2])
    agents = make(academy := Academy())
    academy.run(steps=2)
    assert agents[0].value == pytest.approx(1 + np.e)
    with pytest.raises(TiltyardError, match="does not fit"):
        agents[0].set_model(MODEL)
    agents[0].set_model(None)
    academy.step()
    assert agents[0].value == pytest.approx(2 + np.e)


@pytest.mark.parametrize(
    ("model", "obs", "continuous", "branches", "message"),
    [
        (
            MODEL,
            [[0] * 4],
            1,
            [2],
            r"takes {'obs_0': \[3\]}, and the agent gives {'obs_0': \[4\]}",
        ),
        (MODEL, [[0] * 3] * 2, 1, [2], "'obs_1'"),
        (MODEL, [[0] * 3], 2, [2], r"2 continuous actions.* The model has 1 continuous"),
        (MODEL, [[0] * 3], 1, [1, 1], r"branches \[1, 1\]\. The model has .* branches \[2\]"),
        ("absent.onnx", [[0]], 1, [], "cannot read its model absent.onnx"),
        (__file__, [[0]], 1, [], "not a usable ONNX model"),
    ],
)
def test_a_model_that_does_not_fit_is_explained(model, obs, continuous, branches, message):
    with pytest.raises(TiltyardError, match=message) as raised:
        play(model, obs, continuous, branches)
    assert "Player 0 (behavior 'A')" in str(raised.value)
