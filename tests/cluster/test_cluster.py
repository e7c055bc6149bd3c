"""Workers, batches and lag, on a pretended cluster. test_ray.py has the real one."""

import re
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from score_games import Model, score

import tiltyard
from tiltyard.cli.main import main
from tiltyard.config.load import load
from tiltyard.game import Agent, Behavior
from tiltyard.learn.algorithms import lag_correction
from tiltyard.learn.buffers.base import BaseBuffer

from support import pretend, scalars, small, small_auto
from support.games import Quiz, duels, many, raids

QUIZ = many(Quiz, continuous=1)
TWO = {"a": 1, "b": 1}


@pytest.fixture
def train(monkeypatch):
    """Returns the cluster, with the run's `result`."""

    def run(config, make=QUIZ, nodes=TWO, script=None, broken=(), delay=0, **flags):
        cluster = pretend.Pretend(make, nodes, script, broken, delay)
        flags = pretend.install(monkeypatch, cluster) | {"seed": 1} | flags
        (cluster.result,) = tiltyard.train(config, force=True, **flags).behaviors.values()
        return cluster

    return run


def earned(cluster, make=QUIZ):
    return score(make, Model(cluster.result.model), episodes=200)


def reports(batches):
    return [each.report for _, batch in batches for each in batch.played]


@pytest.mark.learning
def test_ppo_learns_with_a_lag_that_is_bounded_and_reported_and_resumes(train, capsys):
    cluster = train(small(4000))
    assert earned(cluster) > 0.9
    assert {report.game for report in reports(cluster.batches)} == {0, 1}
    sizes = [
        sum(len(p.choices["Quiz?team=0"].action) for p in c.played) for _, c in cluster.batches
    ]
    assert 2 * cluster.most_pending * max(sizes) == 256 // 2  # all that can be on its way
    assert len(cluster.objects) == 1
    tags = scalars("results/ppo/Quiz")
    assert 0.2 < tags["Policy/Lag"][-1][1] < 0.6
    assert tags["Policy/Entropy"][-1][1] < tags["Policy/Entropy"][0][1]
    assert "on average, and by at most 1 in what was learned" in capsys.readouterr().out
    resumed = train(small(4300), resume=True).result
    assert resumed.mean_reward > 0.85
    assert 4300 < resumed.steps < 4400


class Aim(Agent):
    """The best action is far from the first."""

    def __init__(self):
        super().__init__(Behavior("Aim", observations=1, continuous=1))

    def collect_observations(self, sensor):
        sensor.add(1)

    def on_action_received(self, actions):
        self.add_reward(actions.continuous[0])
        self.end_episode()


@pytest.mark.learning
def test_the_correction_keeps_old_weights_from_holding_the_learner_back(train, monkeypatch):
    def learned():
        return earned(train(small(4000), many(Aim), delay=4), many(Aim))

    corrected = learned()
    monkeypatch.setattr(lag_correction, "reweight", lambda _, __, table, *___: (table.log_prob, 1))
    assert corrected > 0.65 > 0.45 > learned()


@pytest.mark.lengthy
@pytest.mark.learning
@pytest.mark.parametrize(
    ("config", "game"),
    [
        (
            small(
                3000,
                {"buffer_size": 2000, "steps_per_update": 4, "init_entcoef": 0.05, "tau": 0.05},
                trainer_type="sac",
            ),
            many(Quiz, branches=2),
        ),
        (small_auto(1500), QUIZ),
        (
            small(16_000, network={"memory": {"sequence_length": 4, "memory_size": 16}}),
            many(Quiz, branches=1, wait=2),
        ),
    ],
    ids=["sac", "auto", "memory"],
)
def test_the_other_learners_learn(train, config, game):
    assert earned(train(config, game), game) > 0.9


@pytest.mark.lengthy
@pytest.mark.learning
def test_poca_credits_the_dead(train):
    assert train(small(8000, trainer_type="poca"), raids).result.mean_group_reward > 0.45


def test_only_the_learning_team_is_learned_from_and_turns_pass(train, monkeypatch):
    stored, write = [], BaseBuffer._write
    monkeypatch.setattr(BaseBuffer, "_write", lambda e, r, w: stored.append(r) or write(e, r, w))
    rules = {"save_steps": 300, "swap_steps": 200, "team_change": 500}
    cluster = train(small(2000, self_play=rules), duels())
    played = {True: set(), False: set()}
    for _, batch in cluster.batches:
        for key, choices in (each for p in batch.played for each in p.choices.items()):
            played[batch.roles[key].learns] |= {(key, x) for x in choices.action[:, 0].tolist()}
    learned = {x for r in stored for x in r.choices.action[~r.ended, 0].tolist()}
    assert len(Counter(key for key, x in played[True] if x in learned)) == 2
    assert learned <= {x for _, x in played[True]}
    assert len(played[False]) > len(learned) > 2000
    assert cluster.result.elo != 1200


class Pupil(Aim):
    def on_action_received(self, actions):
        self.add_reward(self.academy.parameters.get("pay", 0))
        self.end_episode()


@pytest.mark.parametrize("reset", [False, True])
def test_episodes_on_their_way_do_not_pass_the_next_lesson(train, reset):
    criteria = {"measure": "reward", "behavior": "Aim", "threshold": 0.5, "min_lesson_length": 40}
    criteria |= {"signal_smoothing": False, "require_reset": reset}
    lessons = [{"name": f"L{x}", "value": x, "completion_criteria": criteria} for x in (1, 0, 7)]
    del lessons[-1]["completion_criteria"]
    config = small(1000) | {"environment_parameters": {"pay": {"curriculum": lessons}}}
    assert train(config, many(Pupil)).result.mean_reward == 0
    assert scalars("results/ppo/Aim")["Environment/Lesson Number/pay"][-1][1] == 1


class Counting(Aim):
    """Every whole episode earns 10."""

    def __init__(self):
        super().__init__()
        self.max_step = 10

    def on_action_received(self, actions):
        self.add_reward(1)


def test_nodes_die_and_join_and_no_episode_is_spliced(train, capsys):
    script = {
        13: lambda c: c.kill("b"),
        30: lambda c: c.join("broken", 1),
        45: lambda c: c.join("c", 1),
        70: lambda c: c.join("d", 1),
    }
    config = small(3500, summary_freq=250)
    cluster = train(config, many(Counting), TWO, script, ["broken"], num_envs=3)
    nodes = [node for node, _ in cluster.batches]
    assert (set(nodes[:13]), set(nodes[13:45])) == ({"a", "b"}, {"a"})
    assert (set(nodes[46:70]), set(nodes[75:])) == ({"a", "c"}, {"a", "c", "d"})
    tags = scalars("results/ppo/Aim")
    assert {value for _, value in tags["Environment/Cumulative Reward"]} == {10}
    out = capsys.readouterr().out
    assert "Games 1 to 2: the worker on node b is lost. Ray restarts it" in out
    assert "On node broken: It is broken.\nThe others go on without that node" in out


def test_what_comes_late_from_a_node_that_was_cut_off_has_no_weight(train, monkeypatch, capsys):
    weights, reweight = [], lag_correction.reweight

    def spy(actor, scalings, table, rows, batch):
        result = reweight(actor, scalings, table, rows, batch)
        weights.extend(result[1][rows, 0])
        return result

    monkeypatch.setattr(lag_correction, "reweight", spy)
    train(small(4000), script={20: lambda c: c.cut.add("b"), 90: lambda c: c.cut.clear()})
    assert weights.count(0) == 2 * 32
    assert np.median(weights) == pytest.approx(1, abs=1e-3)
    assert re.search(r"Steps of 'Quiz' from node b came \d+ updates late", capsys.readouterr().out)


def test_a_worker_that_hangs_is_replaced(train, capsys):
    script = {6: lambda c: (c.cut.update("ab"), c.nodes.update(c=2))}
    assert train(small(600), script=script, timeout_wait=1).result.steps > 600
    assert "Game 1: no word from node b for 1 s. Restarting." in capsys.readouterr().out


def test_the_games_of_a_stopped_node_move_and_every_loss_counts_as_a_restart(train, capsys):
    script = {
        6: lambda c: (c.kill("b", in_good_order=True), c.join("c", 1)),
        16: lambda c: (c.kill("c"), c.join("d", 1)),
        26: lambda c: (c.cut.add("d"), c.join("e", 1)),
    }
    script |= dict.fromkeys(range(40, 44), lambda _: time.sleep(0.4))
    cluster = train(small(2000), script=script, max_lifetime_restarts=2, timeout_wait=1)
    assert {node for node, _ in cluster.batches} == set("abcd")
    out = capsys.readouterr().out
    assert "Game 1: the worker on node b is lost. Restarting." in out
    assert "node d for 1 s. It is not restarted, as --max-lifetime-restarts is 2." in out


@pytest.mark.parametrize(("restarts", "message"), [(0, r"lost\. --res"), (5, "none has come back")])
def test_losing_all_workers_saves(train, restarts, message):
    script = {20: lambda c: (c.kill("a"), c.kill("b"))}
    with pytest.raises(tiltyard.TiltyardError, match=message):
        train(small(10**6), script=script, timeout_wait=1, max_lifetime_restarts=restarts)
    assert Path("results/ppo/Quiz.onnx").is_file()
    assert [path.stem for path in Path("results/ppo/Quiz").glob("*-[0-9]*.safetensors")] == [
        "Quiz-480"
    ]


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ({"broken": ["b"]}, "On node b: It is broken"),
        ({"ray_cpus": 2, "timeout_wait": 1}, "No node has had room for a worker in 1 s"),
        ({"env": None}, "The Editor cannot run on a cluster"),
        ({"env": "Nothing.x86_64"}, "There is no player at"),
        ({"host": "127.0.0.1"}, "--host does not go with --ray-address"),
        ({"ray_address": "http://head:8265"}, "--ray-address: 'http://head:8265' is not `local`"),
    ],
)
def test_a_start_that_cannot_work_says_why_and_writes_nothing(train, cluster, message):
    with pytest.raises(tiltyard.TiltyardError, match=message):
        train(small(), **cluster)
    assert not list(Path("results").rglob("*.*"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(" Local", "local"), ("head", "head:6379"), ("[::1]:1", "[::1]:1"), ("a.b:80", "a.b:80")],
)
def test_an_address_as_people_type_it(typed, meant):
    assert load(None, {"ray_address": typed}).env_settings.ray_address == meant


def test_without_ray_the_extra_is_named(monkeypatch, capsys):
    monkeypatch.setattr("importlib.util.find_spec", lambda *_: None)
    assert main(["train", "--env", "ball", "--ray-address", "local"]) == 1
    assert "pip install ray" in capsys.readouterr().err
