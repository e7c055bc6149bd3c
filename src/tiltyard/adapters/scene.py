"""One game in lockstep with a script, an agent at a time."""

import tempfile
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tiltyard.config.load import load
from tiltyard.core.errors import ConfigError, GameError
from tiltyard.core.games import GameQuit, Games
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Bools, Observations, Report, Steps
from tiltyard.envs.sources import open_games
from tiltyard.training.curriculum import Curriculum

Agent = tuple[str, int]  # its behavior's key, and its id


class Record(NamedTuple):
    agent: Agent
    obs: Observations
    reward: float  # its own and its group's; that of a first decision comes with the next record
    action_mask: Bools
    first: bool
    terminated: bool
    truncated: bool

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated


class Scene:
    """Agents that are given no action take zeros, or the first choice that is allowed."""

    def __init__(
        self, env: Any, parameters: Mapping[str, Any] | None, flags: Mapping[str, Any]
    ) -> None:
        if "num_envs" in flags:
            raise ConfigError(
                "An adapter is one game. For more agents use num_areas, or several adapters."
            )
        self._config, self._flags = {"environment_parameters": parameters}, {"env": env, **flags}
        self._side_channels = self._flags.pop("side_channels", ())
        self.specs: dict[str, BehaviorSpec] = {}
        self._unplayed: list[Record] | None = None  # the records of a reset, until the next step
        self._open()

    def reset(self, seed: int | None) -> list[Record]:
        """A game takes a seed only when it starts, so it is started again. The Editor cannot be."""
        if seed is not None and self._flags["env"] is not None:
            self.close()
            self._flags["seed"] = seed % 2**31
            self._open()
        if self._unplayed is None:
            self._games.configure({}, reset=True)
            self._games.send(0, {})
            self._unplayed = self._until_a_decision()
        return self._unplayed

    def step(self, chosen: Mapping[Agent, Actions]) -> list[Record]:
        """The next records, with those that end an episode first. There may be none."""
        self._unplayed = None
        return self._step(chosen)

    def close(self) -> None:
        self._close()

    def _open(self) -> None:
        options, stack = load(self._config, self._flags).seeded(), ExitStack()
        self._close = weakref.finalize(self, stack.close)  # also when Python exits
        logs = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        try:
            self._games: Games = open_games(options, None, Path(logs), self._side_channels)
            stack.callback(self._games.close)
            plan = Curriculum(options.environment_parameters or {}, options.env_settings.seed, {})
            self._games.configure(plan.parameters, reset=True)
            self._unplayed = self._until_a_decision()
        except BaseException:
            self.close()
            raise

    def _until_a_decision(self) -> list[Record]:
        self._playing: dict[Agent, Record] = {}  # the latest, with the reward not yet given
        records = self._receive()
        while not self._asking:
            records = self._step({})
        return [record for record in records if not record.ended]

    def _step(self, chosen: Mapping[Agent, Actions]) -> list[Record]:
        actions = {key: _idle(self.specs[key], steps) for key, steps in self._asking.items()}
        for key, (continuous, discrete) in actions.items():
            for row, agent in enumerate(self._asking[key].agent.tolist()):
                if given := chosen.get((key, agent)):
                    continuous[row], discrete[row] = given
        self._games.send(0, actions)
        return self._receive()

    def _receive(self) -> list[Record]:
        reports: list[Report] = []
        try:
            while not reports:
                reports = self._games.receive()
        except GameQuit:
            raise GameError("The game has quit.") from None
        (report,) = reports
        records = []
        if report.after_reset:  # as after a crash, which cuts all episodes short
            records = [r._replace(first=False, truncated=True) for r in self._playing.values()]
            self._playing.clear()
        self.specs |= report.specs
        self._asking: dict[str, Steps] = report.decisions
        for ended, by_key in [(True, report.terminals), (False, report.decisions)]:
            for key, steps in by_key.items():
                records += [self._record(key, steps, row, ended) for row in range(len(steps.agent))]
        return records

    def _record(self, key: str, steps: Steps, row: int, ended: bool) -> Record:
        agent, truncated = (key, int(steps.agent[row])), bool(steps.interrupted[row])
        earlier = self._playing.pop(agent, None)
        reward = float(steps.reward[row] + steps.group_reward[row])
        record = Record(
            agent,
            tuple(column[row] for column in steps.obs),
            reward + earlier.reward if earlier else reward,
            steps.action_mask[row],
            first=earlier is None,
            terminated=ended and not truncated,
            truncated=truncated,
        )
        if ended:
            return record
        if record.first:  # a reset has no place for a reward
            self._playing[agent] = record
            return record._replace(reward=0.0)
        self._playing[agent] = record._replace(reward=0.0)
        return record


def _idle(spec: BehaviorSpec, steps: Steps) -> Actions:
    n, actions = len(steps.agent), spec.actions
    discrete = np.array(
        [steps.action_mask[:, a:b].argmax(axis=1) for a, b in actions.spans], np.int32
    )
    return Actions(
        np.zeros((n, actions.continuous), np.float32), discrete.T.reshape(n, len(actions.branches))
    )
