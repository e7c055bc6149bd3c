"""What the adapters share: one game, stepped by the caller, with a record for each agent."""

import tempfile
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from tiltyard.adapters.screen import Screen
from tiltyard.config.load import load
from tiltyard.core.errors import ConfigError, GameError
from tiltyard.core.games import GameQuit
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Bools, Observations, Report, Steps, idle_actions
from tiltyard.envs import objects
from tiltyard.tools.viewer import AT_NORMAL_SPEED
from tiltyard.training.curriculum import Curriculum

Game = Any  # as `env` of `tiltyard.train`; None is the Editor


class Agent(NamedTuple):
    """Names one agent of the game."""

    key: str  # its behavior and team, as in `Name?team=0`
    id: int


class Record(NamedTuple):
    """One agent's decision, or the end of its episode. The arrays have no batch axis."""

    agent: Agent
    obs: Observations
    reward: float  # its own plus its group's; that of a first decision comes with the next record
    action_mask: Bools
    first: bool  # of its episode
    terminated: bool
    truncated: bool

    @property
    def done(self) -> bool:
        return self.terminated or self.truncated


class Scene:
    """A running game. Agents that are given no action take zeros and the first unmasked choice."""

    def __init__(
        self,
        env: Game,
        parameters: Mapping[str, Any] | None,
        render_mode: str | None,
        **flags: Any,
    ) -> None:
        if "num_envs" in flags:
            raise ConfigError(
                "An adapter is one game. For more agents use num_areas, or several adapters."
            )
        self._config = {"environment_parameters": parameters}
        self._side_channels = flags.pop("side_channels", ())
        self._env = env
        self._flags = AT_NORMAL_SPEED | flags if render_mode == "human" else flags
        self.screen = Screen(render_mode)
        self.specs: dict[str, BehaviorSpec] = {}
        self._initial: list[Record] | None = None  # the records of a reset, until the next step
        self._open()

    def reset(self, seed: int | None) -> list[Record]:
        """Returns the first decisions. A seed restarts the game, unless that is the Editor."""
        if seed is not None and self._env is not None:
            self.close()
            self._flags["seed"] = seed % 2**31
            self._open()
        if self._initial is None:
            self._games.configure({}, reset=True)
            self._games.send(0, {})
            self._initial = self._first_decisions()
        return self._initial

    def step(self, chosen: Mapping[Agent, Actions]) -> list[Record]:
        """Returns the next records, with those that end an episode first. There may be none."""
        self._initial = None
        actions = {}
        for key, steps in self._decisions.items():
            actions[key] = idle_actions(self.specs[key].actions, steps.action_mask)
            for row, number in enumerate(steps.agent.tolist()):
                if action := chosen.get(Agent(key, number)):
                    actions[key].continuous[row], actions[key].discrete[row] = action
        self._games.send(0, actions)
        return self._receive()

    def close(self) -> None:
        self._close()

    def _open(self) -> None:
        with ExitStack() as stack:
            env = stack.enter_context(objects.named(self._env))
            options = load(self._config, {"env": env, **self._flags}).seeded()
            logs = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            self._games = self.screen.open_games(options, Path(logs), self._side_channels)
            stack.callback(self._games.close)
            stack.callback(self.screen.close)
            parameters = options.environment_parameters or {}
            curriculum = Curriculum(parameters, options.env_settings.seed, {})
            self._games.configure(curriculum.parameters, reset=True)
            self._initial = self._first_decisions()
            self._close = weakref.finalize(self, stack.pop_all().close)  # also when Python exits

    def _first_decisions(self) -> list[Record]:
        # Each running episode's latest record, with the reward that has not been passed on yet.
        self._running: dict[Agent, Record] = {}
        records = self._receive()
        while not self._decisions:
            records = self.step({})
        return [record for record in records if not record.done]

    def _receive(self) -> list[Record]:
        reports: list[Report] = []
        try:
            while not reports:
                reports = self._games.receive()
        except GameQuit:
            raise GameError("The game has quit.") from None
        self.screen.see(reports)
        (report,) = reports
        records = []
        if report.after_reset:  # as after a crash, which truncates all episodes
            records = [r._replace(first=False, truncated=True) for r in self._running.values()]
            self._running.clear()
        self.specs |= report.specs
        self._decisions = report.decisions
        for done, by_key in [(True, report.terminals), (False, report.decisions)]:
            for key, steps in by_key.items():
                records += [self._record(key, steps, row, done) for row in range(len(steps.agent))]
        return records

    def _record(self, key: str, steps: Steps, row: int, done: bool) -> Record:
        agent = Agent(key, int(steps.agent[row]))
        previous = self._running.pop(agent, None)
        reward = float(steps.reward[row] + steps.group_reward[row])
        record = Record(
            agent,
            obs=tuple(column[row] for column in steps.obs),
            reward=reward + previous.reward if previous else reward,
            action_mask=steps.action_mask[row],
            first=previous is None,
            terminated=done and not steps.interrupted[row],
            truncated=bool(steps.interrupted[row]),
        )
        if done:
            return record
        if record.first:  # `reset` returns no reward, so it waits for the next record
            self._running[agent] = record
            return record._replace(reward=0.0)
        self._running[agent] = record._replace(reward=0.0)
        return record
