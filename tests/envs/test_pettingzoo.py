"""PettingZoo environments as a source of steps, and who in them is an opponent."""

import json
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import parallel_to_aec

import tiltyard
from tiltyard.cli.main import main
from tiltyard.core.steps import Actions
from tiltyard.envs.foreign.pettingzoo import PettingZooGame

from support import small
from support.scenes import constant_model

BOX = spaces.Box(-1, 1, (1,))


class Boxes:
    metadata, render_mode = {"name": "boxes"}, None

    def observation_space(self, agent):
        return BOX

    action_space = observation_space


class OneMove(Boxes, ParallelEnv):
    """`pay` turns the actions into rewards. The one observation array holds 1 only at the end."""

    def __init__(self, pay, players=2, tidy=True, final_obs=True):
        self.possible_agents = [f"player_{i}" for i in range(players)]
        self.pay, self.tidy, self.final_obs = pay, tidy, final_obs
        self.obs, self.rng = np.zeros(1, np.float32), np.random.default_rng(0)

    def reset(self, seed=None, options=None):
        self.agents, self.obs[:] = self.possible_agents[:], 0
        return dict.fromkeys(self.agents, self.obs), {agent: {} for agent in self.agents}

    def step(self, actions):
        who, self.obs[:] = self.possible_agents, 1
        self.agents = [] if self.tidy else who
        rewards = self.pay(np.array([actions[agent][0] for agent in who], float), self.rng)
        return (
            dict.fromkeys(who if self.final_obs else (), self.obs),
            dict(zip(who, np.broadcast_to(rewards, len(who)), strict=True)),
            dict.fromkeys(who, False),
            dict.fromkeys(who, True),
            {agent: {} for agent in who},
        )


class Forfeit(Boxes, AECEnv):
    """The first move loses, so the second player wins without a turn."""

    possible_agents = ("player_0", "player_1")

    def observe(self, agent):
        return np.zeros(1, np.float32)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "player_0"
        for name in ("rewards", "_cumulative_rewards", "terminations", "truncations"):
            setattr(self, name, dict.fromkeys(self.agents, 0))
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if action is None:
            self._was_dead_step(action)
            return
        self._cumulative_rewards = {"player_0": -1, "player_1": 1}
        self.terminations = dict.fromkeys(self.agents, True)


@pytest.fixture
def zoo(monkeypatch):
    """Call it with a module's attributes, to get that module's name."""

    def offer(**attributes):
        module = ModuleType("offered")
        vars(module).update(attributes)
        monkeypatch.setitem(sys.modules, "offered", module)
        return "offered"

    return offer


@pytest.fixture
def evaluate(capsys):
    def run(module, *flags):
        model, env = constant_model("a.onnx", 1), f"--env=pettingzoo:{module}"
        assert main(["eval", model, env, "--json", "--seed=1", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def own(actions, rng):
    return actions


@pytest.mark.parametrize(
    ("offer", "final"),
    [
        ({"parallel_env": lambda: OneMove(own, 1)}, 1),
        ({"env": lambda: parallel_to_aec(OneMove(own, 1))}, 1),
        ({"parallel_env": lambda: OneMove(own, 1, tidy=False)}, 1),
        ({"parallel_env": lambda: OneMove(own, 1, final_obs=False)}, 0),
    ],
    ids=["parallel", "in turns", "agents stay listed", "no final observation"],
)
def test_an_end_has_the_observation_from_before_the_reset(zoo, offer, final):
    game, key = PettingZooGame.named(zoo(**offer), "", copies=1, seed=0), "player?team=0"
    game.reset()
    for _ in range(2):
        report = game.step({key: Actions(np.float32([[0.5]]), np.zeros((1, 0), np.int32))})
        end = report.terminals[key]
        assert (end.obs[0].item(), end.reward.item(), end.interrupted.item()) == (final, 0.5, True)
        assert report.decisions[key].obs[0].item() == 0


def test_a_win_without_a_turn_is_an_episode(zoo, evaluate):
    found = evaluate(zoo(env=Forfeit), "--episodes=20")
    assert (found["mean_return"], found["mean_length"]) == (0, 0.5)


@pytest.mark.parametrize("in_turns", [False, True])
@pytest.mark.parametrize(
    "pay",
    [
        lambda a, rng: a.mean(),
        lambda a, rng: a.min(),
        lambda a, rng: 0.5 * a + 0.5 * a.mean(),
        lambda a, rng: a + rng.normal(0, 0.1, 3),
    ],
    ids=["shared", "all or nothing", "partly shared", "each its own"],
)
def test_agents_that_are_no_opponents_all_play_by_one_model(zoo, evaluate, pay, in_turns):
    if in_turns:
        module = zoo(env=lambda: parallel_to_aec(OneMove(pay, 3)))
    else:
        module = zoo(parallel_env=lambda: OneMove(pay, 3))
    found = evaluate(module, "--against", constant_model("b.onnx", 0), "--num-envs=2")
    assert found["difference"]["mean"] == pytest.approx(1, abs=0.05)
    assert (found["episodes"], found["against"]["episodes"], "wins" in found) == (100, 100, False)


def duel(actions):
    return np.sign(actions - actions[::-1])


@pytest.mark.parametrize(
    ("pay", "players", "lead"),
    [
        (lambda a, rng: duel(a), 2, 2),
        (lambda a, rng: duel(a) - rng.uniform(0, 0.2), 2, 2),
        (lambda a, rng: duel(a + rng.normal(0, 0.1, 2)) / 2 + 0.5, 2, 1),
        (lambda a, rng: duel(a + rng.normal(0, 0.1, 2)) * [9, 1] + 10, 2, 10),
        (lambda a, rng: np.tile(duel(a[:2] + a[2:] + rng.normal(0, 0.1, 2)), 2), 4, 2),
    ],
    ids=["zero-sum", "with a cost", "constant-sum", "unequal stakes", "two pairs"],
)
def test_opponents_play_each_other(zoo, evaluate, pay, players, lead):
    module = zoo(parallel_env=lambda: OneMove(pay, players))
    found = evaluate(module, "--against", constant_model("b.onnx", 0))
    assert (found["wins"], found["draws"], found["losses"]) == (100, 0, 0)
    assert found["difference"]["mean"] == pytest.approx(lead)


@pytest.mark.parametrize(
    ("pay", "lowest", "highest"), [("3 + a.mean() / 9", 2, 4), ("duel(a)", 1000, 1400)]
)
def test_evaluation_in_training_takes_the_rating_only_among_opponents(pay, lowest, highest):
    name = f"zoo_{lowest}"
    Path(f"{name}.py").write_text(
        f"import sys\nsys.path.append({str(Path(__file__).parent)!r})\n"
        "from test_pettingzoo import OneMove, duel\n"
        f"def parallel_env(): return OneMove(lambda a, rng: {pay})"
    )
    config = small(100, self_play={}) | {"evaluation": {"every": 100, "episodes": 10}}
    result = tiltyard.train(config, env=f"pettingzoo:{name}", seed=1)
    assert lowest < result.behaviors["player"].best_score < highest
