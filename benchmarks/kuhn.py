"""Kuhn poker as a game, and the exact exploitability of a model."""

from itertools import permutations, product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tiltyard.game import Agent, Behavior

HISTORIES = ["", "p", "b", "pb"]  # at which someone decides. p is pass or fold, b is bet or call


def observation(card: int, history: str) -> list[bool]:
    return [card == each for each in range(3)] + [history == each for each in HISTORIES]


def payoff(cards: tuple[int, int], history: str) -> int:
    """For the first player, when the hand is over."""
    showdown = 1 if cards[0] > cards[1] else -1
    return {"pp": showdown, "bp": 1, "pbp": -1}.get(history, 2 * showdown)


class Player(Agent):
    def __init__(self, table: "Table", seat: int) -> None:
        super().__init__(Behavior("Kuhn", observations=7, branches=[2], team=seat), requester=None)
        self.table, self.seat = table, seat

    def collect_observations(self, sensor) -> None:
        sensor.add(observation(self.table.cards[self.seat], self.table.history))

    def on_action_received(self, actions) -> None:
        self.table.history += "pb"[actions.discrete[0]]


class Table:
    def __init__(self, academy) -> None:
        self.academy = academy
        self.players = [academy.add(Player(self, seat)) for seat in range(2)]
        self.deal()
        academy.on_reset(self.deal)
        academy.on_pre_step(self.step)

    def deal(self) -> None:
        self.cards, self.history = tuple(self.academy.rng.permutation(3)[:2]), ""

    def step(self, _: int) -> None:
        if self.history not in HISTORIES:
            for player, sign in zip(self.players, (1, -1), strict=True):
                player.add_reward(sign * payoff(self.cards, self.history))
                player.end_episode()
            self.deal()
        self.players[len(self.history) % 2].request_decision()


def make(academy) -> list[Table]:
    return [Table(academy) for _ in academy.areas(8)]


def betting(model: Path) -> dict[tuple[int, str], float]:
    """The probability of a bet, for each card and history."""
    proto = onnx.load(model)
    (drawn,) = (node.input[0] for node in proto.graph.node if node.op_type == "Multinomial")
    proto.graph.output.append(
        onnx.helper.make_tensor_value_info(drawn, onnx.TensorProto.FLOAT, None)
    )
    states = list(product(range(3), HISTORIES))
    obs = np.float32([observation(*state) for state in states])
    feed = {"obs_0": obs, "action_masks": np.ones((len(states), 2), np.float32)}
    (log_probs,) = onnxruntime.InferenceSession(proto.SerializeToString()).run([drawn], feed)
    return dict(zip(states, np.exp(log_probs[:, 1]).tolist(), strict=True))


def exploitability(bets: dict[tuple[int, str], float]) -> float:
    """What the best reply wins in a hand, as the mean of both seats. An equilibrium has 0."""

    def value(policy: dict, cards: tuple[int, int], history: str) -> float:
        if history not in HISTORIES:
            return payoff(cards, history)
        bet = policy[cards[len(history) % 2], history]
        after = [value(policy, cards, history + move) for move in "pb"]
        return (1 - bet) * after[0] + bet * after[1]

    def best_reply(seat: int) -> float:
        own = [state for state in bets if len(state[1]) % 2 == seat]
        replies = (bets | dict(zip(own, pure, strict=True)) for pure in product((0, 1), repeat=6))
        deals = list(permutations(range(3), 2))
        means = (np.mean([value(reply, cards, "") for cards in deals]) for reply in replies)
        return max((1 - 2 * seat) * mean for mean in means)

    return float(best_reply(0) + best_reply(1)) / 2
