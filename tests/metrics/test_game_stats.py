"""Named rewards and a game's statistics, from the game to everything that shows them."""

from pathlib import Path

import numpy as np
import pytest

import tiltyard
from tiltyard import TiltyardError
from tiltyard.cli.main import main
from tiltyard.game import Agent, AgentBatch, AgentGroup, Behavior

from support import scalars, small


class Miner(Agent):
    """An episode has `length` steps. Every fourth episode finds gold."""

    def __init__(self, name="Miner", length=2):
        super().__init__(Behavior(name, observations=1, branches=[2]))
        self.length = length

    def collect_observations(self, sensor):
        sensor.add(0)

    def on_action_received(self, actions):
        self.add_reward(50, "replaced")
        self.set_reward(-0.25, "time")
        if self.step_count >= self.length:
            self.add_reward(0.5)
            if self.completed_episodes % 4 == 3:
                self.add_reward(8, "金")
            if self.group:
                self.group.add_reward(1, "team")
            self.academy.stats.add("Mine/short", self.length == 2)
            self.end_episode()


class Miners(AgentBatch):
    def collect_observations(self):
        return np.zeros((2, 1))

    def on_action_received(self, actions):
        self.add_reward(50, "replaced")
        self.set_reward([-1, -2], "time")
        self.end_episode(self.step_count >= [1, 3])


def mine(academy):
    AgentGroup([academy.add(Miner())])
    academy.add(Miner("Other", length=4))


def test_eval_gives_each_behavior_its_own_terms():
    result = tiltyard.evaluate("random", mine, episodes=40)["behaviors"]
    assert result["Miner"]["reward_terms"] == {"time": -0.5, "金": 2, "team": 1, "unnamed": 0.5}
    assert result["Other"]["reward_terms"] == {"time": -1, "金": 2, "unnamed": 0.5}
    assert result["Other"]["returns"][:4] == [-0.5, -0.5, -0.5, 7.5]


def test_eval_does_not_favour_the_statistics_of_short_episodes():
    def uneven(academy):
        return [academy.add(Miner(length=length)) for length in (2, 21)]

    def batch(academy):
        return academy.add(Miners(Behavior("Miner", observations=1, branches=[2]), 2))

    miner = tiltyard.evaluate("random", uneven, episodes=40)["behaviors"]["Miner"]
    assert miner["statistics"]["Mine/short"] == pytest.approx(0.5, abs=0.02)
    miner = tiltyard.evaluate("random", batch, episodes=2)["behaviors"]["Miner"]
    assert miner["reward_terms"] == {"time": -3.5}


def test_training_and_the_report_show_the_share_of_each_term(capsys):
    tiltyard.train(small(800), env=mine, seed=1)
    said = capsys.readouterr().out
    assert "Terms, lately: 金 +2.000 (57%), time -1.000 (29%), unnamed +0.500 (14%)." in said
    assert "Statistics, lately: Mine/short 0.6" in said
    assert [x for _, x in scalars("results/ppo/Other")["Reward/time"]] == pytest.approx([-1, -1])
    assert main(["report", "results/ppo", "-o", "r.html"]) == 0
    assert "terms in the last tenth: 金 +2.000 (57%)" in Path("r.html").read_text(encoding="utf-8")


def test_names_without_end_are_refused():
    class Careless(Miner):
        def on_action_received(self, actions):
            self.add_reward(1, f"coin {self.step_count}")

    with pytest.raises(TiltyardError, match="more than 100 names"):
        tiltyard.evaluate("random", lambda academy: academy.add(Careless()))
