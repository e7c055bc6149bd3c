"""Games that are given as Python objects, and found by name in the working folder."""

import sys
import threading
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
import pytest
from pettingzoo.utils import parallel_to_aec

import tiltyard
from tiltyard import TiltyardError
from tiltyard.envs import objects, schemes
from tiltyard.games import ball

from support import small
from support.gym_games import Dial, Nested, Pair


def train(env, **flags):
    return tiltyard.train(small(64), env=env, seed=1, force=True, **flags)


def test_every_way_to_give_an_environment_trains_the_same_model():
    def model(env):
        return train(env, num_envs=3).behaviors["CartPole-v1"].model.read_bytes()

    by_name = model("gym:CartPole-v1")
    assert model(gymnasium.make("CartPole-v1")) == by_name
    assert model(lambda: gymnasium.make("CartPole-v1")) == by_name
    assert model(partial(gymnasium.make, "CartPole-v1")) == by_name


@pytest.mark.parametrize(
    ("env", "behavior"),
    [
        (Dial, "Dial"),
        (lambda render_mode=None: Dial(render_mode), "Dial"),
        (Pair, "mate"),
        (Pair(), "mate"),
        (lambda: parallel_to_aec(Pair()), "mate"),
        (ball.make, "Ball"),
    ],
    ids=["class", "function", "parallel class", "parallel", "in turns", "make"],
)
@pytest.mark.filterwarnings("ignore:The base environment")
def test_the_kinds_of_object(env, behavior):
    assert train(env).behaviors[behavior].steps >= 64


def test_a_run_with_a_camera_of_bytes_is_saved():
    assert train(Nested).behaviors["Nested"].checkpoint.is_file()


def test_an_instance_is_used_itself_and_stays_open():
    env = Dial()
    train(env)
    assert env.steps >= 64
    assert not env.closed


def test_what_a_function_creates_is_created_once_and_closed():
    made = []
    train(lambda: made.append(Dial()) or made[-1], num_envs=2)
    assert [(env.steps > 0, env.closed) for env in made] == [(True, True)] * 2


def test_the_agents_of_a_pettingzoo_object_are_not_taken_for_opponents():
    with objects.named(Pair) as name:
        assert not schemes.parse(name).declares_teams


def test_two_objects_of_one_name_stay_apart():
    with objects.named(Dial()) as first, objects.named(Dial()) as second:
        assert (first, second) == ("object:Dial", "object:Dial-2")


def test_workers_get_what_they_could_not_import():
    class Local(Dial):
        def step(self, action):
            return self.cue, 7.0, True, False, {}

    def make(academy):
        return ball.make(academy)

    assert train(Local, eval_every=32, eval_episodes=2).behaviors["Local"].best_score == 7
    assert train(make, num_envs=2).behaviors["Ball"].steps >= 64


def test_a_resume_asks_for_the_object_again():
    train(Dial)
    with pytest.raises(TiltyardError, match=r"Python object 'Dial'.*Give it again"):
        tiltyard.train(resume=True, max_steps=128)
    assert tiltyard.train(env=Dial, resume=True, max_steps=128).behaviors["Dial"].steps > 128


def locked():
    env = Dial()
    env.lock = threading.Lock()
    return env


def replying(**results):
    env = Dial()
    vars(env).update({method: lambda *_, x=x, **__: x for method, x in results.items()})
    return env


SHARED_ENV = Dial()


@pytest.mark.parametrize(
    ("env", "flags", "message"),
    [
        (42, {}, "`env` is an object of the class int, which is not a game.*gymnasium.Env"),
        (np, {}, "class module, which is not a game"),
        (dict, {}, "class type, which is not a game"),
        (lambda: None, {}, "added no agent, and returned None"),
        (lambda academy: "Pong", {}, "returned an object of the class str"),
        (gymnasium.make_vec("CartPole-v1", 2), {}, "give one environment and num_envs"),
        (lambda: SHARED_ENV, {"num_envs": 2}, "the same 'Dial' twice"),
        (locked(), {"num_envs": 2}, "'Dial' cannot be copied.*a function that creates"),
        (locked(), {"eval_every": 9}, "'Dial' cannot be sent to another process"),
        (replying(reset=np.zeros(1)), {}, r"`reset` must return \(observation, info\)"),
        (replying(step=(0, 0, 0, {})), {}, r"`step` must return \(observation, reward, term"),
        (replying(reset=([1, 2], {})), {}, r"has the shape \(2,\). Expected .* shape \(1,\)"),
    ],
)
def test_what_is_not_a_game_is_refused(env, flags, message):
    with pytest.raises(TiltyardError, match=message):
        train(env, **flags)
    assert not list(Path().rglob("*.onnx"))


def test_a_game_as_the_first_argument_is_refused():
    with pytest.raises(TiltyardError, match="Give a game as env="):
        tiltyard.train(Dial)


def test_a_file_can_name_a_gymnasium_class_but_not_a_pettingzoo_one():
    Path("games.py").write_text("from support.gym_games import Dial, Pair")
    assert train("games.py:Dial").behaviors["Dial"].steps >= 64
    with pytest.raises(TiltyardError, match="Give it as pettingzoo:MODULE"):
        train("games.py:Pair")


@pytest.fixture
def module(monkeypatch):
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    yield Path("own_games.py")
    sys.modules.pop("own_games", None)


def test_gym_finds_a_module_in_the_working_folder(module):
    module.write_text("import gymnasium\ngymnasium.register('Own-v0', 'support.gym_games:Dial')")
    assert list(train("gym:own_games:Own-v0").behaviors) == ["Own-v0"]


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="this PettingZoo has no registry")
def test_the_ids_of_pettingzoos_registry(module):
    assert list(train("pettingzoo:classic/tictactoe-v3").behaviors) == ["player"]
    module.write_text(
        "import pettingzoo\n"
        "pettingzoo.register('parallel', 'own/pair-v0', entry_point='support.gym_games:Pair')"
    )
    assert list(train("pettingzoo:own_games:own/pair-v0").behaviors) == ["mate"]
    with pytest.raises(TiltyardError, match="PettingZoo cannot make 'classic/tiktaktoe-v3'"):
        train("pettingzoo:classic/tiktaktoe-v3")
