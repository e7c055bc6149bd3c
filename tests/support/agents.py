"""An agent that logs its callbacks, and a driver that steps a game as a trainer would."""

import numpy as np

from tiltyard.core.steps import Actions
from tiltyard.game import Agent, Behavior
from tiltyard.game.driven import DrivenGame

KEY = "A?team=0"


class Diarist(Agent):
    """Observes `self.value`, which an episode starts at 0 and each action adds to."""

    def __init__(self, diary=None, behavior=None, **options):
        super().__init__(behavior or Behavior("A", observations=1, continuous=1), **options)
        self.diary, self.value = [] if diary is None else diary, 0.0

    def initialize(self):
        self.diary.append(f"initialize {self.id}")

    def on_episode_begin(self):
        self.diary.append(f"begin {self.id}")
        self.value = 0.0

    def collect_observations(self, sensor):
        self.diary.append(f"observe {self.id}")
        sensor.add(self.value)

    def heuristic(self, actions):
        self.diary.append(f"decide {self.id}")
        actions.continuous[:] += 1

    def on_action_received(self, actions):
        self.diary.append(f"act {self.id}")
        self.value += actions.continuous.sum()


class Driver:
    """`report` is the game's latest. `step(x)` answers it with x for every continuous action."""

    def __init__(self, make, seed=0, messages=b"", **options):
        def keep(academy):
            self.academy, self.made = academy, make(academy)

        self.game = DrivenGame(keep, seed, **options)
        self.game.deliver(messages)

    def __enter__(self):
        self.report = self.game.reset()
        return self

    def __exit__(self, *_):
        self.game.close()

    def step(self, value=0.0):
        actions = {}
        for key, steps in self.report.decisions.items():
            n, spec = len(steps.agent), self.report.specs[key].actions
            discrete = np.zeros((n, len(spec.branches)), np.int32)
            actions[key] = Actions(np.full((n, spec.continuous), value, np.float32), discrete)
        self.report = self.game.step(actions)
        return self.report


def rows(report, kind, key=KEY):
    """(id, first observed number, reward, interrupted) for each record."""
    if not (steps := getattr(report, kind).get(key)):
        return []
    columns = steps.agent, steps.obs[0][:, 0], steps.reward, steps.interrupted
    return list(zip(*(column.tolist() for column in columns), strict=True))


def assert_same_reports(a, b):
    assert {key: a.specs[key] for key in a.decisions} == {key: b.specs[key] for key in b.decisions}
    for kind in ("decisions", "terminals"):
        assert getattr(a, kind).keys() == getattr(b, kind).keys()
        for key, steps in getattr(a, kind).items():
            other = getattr(b, kind)[key]
            pairs = zip(
                [*steps.obs, steps.agent, *steps[2:]],
                [*other.obs, other.agent, *other[2:]],
                strict=True,
            )
            for ours, theirs in pairs:
                np.testing.assert_array_equal(ours, theirs, strict=True)
