"""Ratings, and the tournament at the end of self-play by `auto`."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import tiltyard
from tiltyard.cli.main import main
from tiltyard.evaluation.rating import Pairing, Standings
from tiltyard.game import Agent, Behavior
from tiltyard.training.scoring.tournament import Tournament

from support import pretend, small_auto


def standings(*rows):
    return Standings(
        pairings=[Pairing(**dict(zip(Pairing.model_fields, r, strict=True))) for r in rows]
    )


def test_a_rating_is_the_log_of_the_odds():
    lead, low, high = standings(("a", "b", 24, 1, 74)).ratings()["b"]  # 75 of 100 with the draw
    assert lead == pytest.approx(400 * math.log10(3))
    assert (high - low) / 2 == pytest.approx(1.96 * 173.72 / (100 * 3 / 16) ** 0.5, abs=0.1)
    assert standings(("a", "b", 200, 0, 0)).ratings()["b"].lead == pytest.approx(-1041, abs=1)


def test_the_intervals_hold_the_true_ratings_in_19_of_20_tournaments():
    rng, true, held = np.random.default_rng(0), {"a": 0, "b": -80, "c": 120}, []
    for _ in range(300):
        rows = []
        for first, second in "ab", "ac", "bc":
            wins = rng.binomial(60, 1 / (1 + 10 ** ((true[second] - true[first]) / 400)))
            rows.append((first, second, wins, 0, 60 - wins))
        ratings = standings(*rows).ratings()
        held += [ratings[name].low < true[name] < ratings[name].high for name in "bc"]
    assert np.mean(held) == pytest.approx(0.95, abs=0.03)


class Bidder(Agent):
    """The higher bid wins. The heuristic always bids the most."""

    def collect_observations(self, sensor):
        sensor.add(1)

    def on_action_received(self, actions):
        self.bid = actions.discrete[0]

    def heuristic(self, actions):
        actions.discrete[0] = 3


def auction(names, turns_at=math.inf):
    """From the step `turns_at` the lower bid wins, until the game is reset."""

    def make(academy):
        behaviors = [Behavior(n, observations=1, branches=[4], team=i) for i, n in enumerate(names)]
        pairs = [[academy.add(Bidder(behavior)) for behavior in behaviors] for _ in range(2)]

        @academy.on_post_step
        def settle():
            rule = -1 if academy.reset_count == 1 and academy.step_count > turns_at else 1
            for pair in pairs:
                for bidder, other in (pair, pair[::-1]):
                    bidder.add_reward(rule * np.sign(bidder.bid - other.bid))
                    bidder.end_episode()

    return make


def played():
    return Standings.model_validate_json(Path("results/ppo/run_logs/tournament.json").read_bytes())


@pytest.mark.lengthy
def test_an_earlier_model_that_beats_the_last_is_the_best():
    config = small_auto(6000, {"buffer_size": 500}, self_play={})
    (result,) = tiltyard.train(config, env=auction("AA", turns_at=800), seed=1).behaviors.values()
    assert result.best_step < 3100
    assert played().ratings()[f"step {result.best_step}"].low > 0
    assert played().ratings()["heuristic"].low > 0
    assert tiltyard.load(result.best_model, deterministic=True)([1]) == 3
    assert tiltyard.load(result.model, deterministic=True)([1]) == 0


@pytest.mark.lengthy
@pytest.mark.parametrize("loses_a_node", [False, True])
def test_the_tournament_is_played_on_a_cluster(monkeypatch, loses_a_node):
    cluster, play = pretend.Pretend(auction("AA", turns_at=400), {"a": 1, "b": 1}), Tournament._play

    def with_a_loss(tournament, players):
        cluster.script[len(cluster.batches) + 15] = lambda _: cluster.kill("b")
        return play(tournament, players)

    if loses_a_node:
        monkeypatch.setattr(Tournament, "_play", with_a_loss)
    config = small_auto(6000, {"buffer_size": 500}, self_play={})
    flags = pretend.install(monkeypatch, cluster)
    (result,) = tiltyard.train(config, seed=1, **flags).behaviors.values()
    assert ("b" not in cluster.nodes) == loses_a_node
    assert result.best_step < 3200
    assert played().ratings()["heuristic"].low > 0
    assert tiltyard.load(result.best_model, deterministic=True)([1]) == 3
    assert tiltyard.load(result.model, deterministic=True)([1]) == 0


@pytest.mark.lengthy
def test_unequal_sides_are_rated_and_the_report_shows_who_beats_whom(monkeypatch, capsys):
    monkeypatch.delattr(Bidder, "heuristic")
    results = tiltyard.train(small_auto(800, self_play={}), env=auction("AB"), seed=1).behaviors
    assert results["A"].best_step == results["B"].best_step
    assert "Elo points above the last model" in capsys.readouterr().out
    last, *earlier = played().players
    assert last == f"step {results['A'].steps}"
    assert all(name.startswith("step ") for name in earlier)

    assert main(["report", "results", "--output", "r.html"]) == 0
    assert f"<td>{played().result(earlier[0], last)}</td>" in Path("r.html").read_text("utf-8")
    Path("results/ppo/run_logs/tournament.json").write_text(json.dumps({"format_version": 2}))
    assert main(["report", "results", "--output", "again.html"]) == 0
    assert "Who beats whom" not in Path("again.html").read_text("utf-8")


@pytest.mark.lengthy
@pytest.mark.parametrize("parameters", [{}, {"size": 3}])
def test_only_the_users_parameters_are_said_to_be_dropped(capsys, parameters):
    config = small_auto(400, self_play={}) | {"environment_parameters": parameters}
    tiltyard.train(config, env="pettingzoo:pettingzoo.classic.tictactoe_v3", seed=1)
    said = capsys.readouterr().out
    assert "Elo points above the last model" in said
    assert ("takes no environment_parameters" in said) == bool(parameters)
