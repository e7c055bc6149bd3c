"""Copies of a PettingZoo environment as one game: simultaneous, or taking turns."""

import re
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import pettingzoo

from tiltyard.core.errors import GameError
from tiltyard.core.steps import Actions, Report
from tiltyard.core.user_code import blaming, import_module
from tiltyard.envs.foreign.base import ForeignGame
from tiltyard.envs.foreign.spaces import Row, SpaceAdapter


class _Record(NamedTuple):
    """A copy of what the environment says of an agent, because it may reuse its arrays."""

    agent: Any
    row: Row
    ended: bool


_MakeRecord = Callable[..., _Record]  # `PettingZooGame._record` for one copy
_Episodes = Generator[list[_Record], dict[Any, Any], None]  # yields records, and is sent actions


class PettingZooGame(ForeignGame):
    """`player_0` and `player_1` are two teams of the behavior `player`, if their spaces agree.

    PettingZoo does not say who co-operates, so evaluation goes by the rewards.
    """

    def __init__(self, envs: list[Any], seed: int) -> None:
        self.envs = envs
        self._play = _play_aec if hasattr(envs[0], "agent_iter") else _play_parallel
        self._seed: int | None = seed
        self._episodes: list[_Episodes] = []
        self._keys: dict[Any, str] = {}  # by agent
        self._adapters: dict[str, SpaceAdapter] = {}  # by key
        self._deciding: dict[str, list[tuple[int, Any]]] = {}  # by key: copy and agent

    @classmethod
    def named(cls, module: str, env_id: str, copies: int, seed: int, render: bool = False) -> Self:
        """From the registry if there is an `env_id`, and otherwise from the module's function."""
        keywords: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
        with blaming():
            imported = import_module(module) if module else None
            make = _registered(env_id) if env_id else _function_of(imported, module)
            return cls([make(**keywords) for _ in range(copies)], seed)

    def reset(self) -> Report:
        self._episodes = []
        for copy, env in enumerate(self.envs):
            seed = None if self._seed is None else self._seed + copy
            self._episodes.append(self._play(env, seed, partial(self._record, copy)))
        self._seed = None  # later resets go on with the same generators
        with blaming():
            return self._report([next(play) for play in self._episodes])

    def step(self, actions: Mapping[str, Actions]) -> Report:
        chosen: list[dict[Any, Any]] = [{} for _ in self.envs]
        for key, agents in self._deciding.items():
            for (copy, agent), continuous, discrete in zip(agents, *actions[key], strict=True):
                chosen[copy][agent] = self._adapters[key].action(continuous, discrete)
        with blaming():
            records = [play.send(each) for play, each in zip(self._episodes, chosen, strict=True)]
            return self._report(records)

    def _record(
        self,
        copy: int,
        agent: Any,
        obs: Any,
        reward: float,
        info: Any,
        terminated: bool = False,
        truncated: bool = False,
    ) -> _Record:
        key = self._keys.get(agent) or self._add_agent(agent, self.envs[copy])
        row = self._adapters[key].record(copy, obs, reward, info, truncated and not terminated)
        return _Record(agent, row, terminated or truncated)

    def _report(self, by_copy: list[list[_Record]]) -> Report:
        deciding, ended = defaultdict(list), defaultdict(list)
        self._deciding = defaultdict(list)
        for copy, records in enumerate(by_copy):
            for record in records:
                key = self._keys[record.agent]
                if record.ended:
                    ended[key].append(record.row)
                else:
                    deciding[key].append(record.row)
                    self._deciding[key].append((copy, record.agent))
        specs = {key: adapter.spec for key, adapter in self._adapters.items()}
        decisions = {key: self._adapters[key].steps(rows) for key, rows in deciding.items()}
        terminals = {key: self._adapters[key].steps(rows) for key, rows in ended.items()}
        return Report(specs, decisions, terminals)

    def _add_agent(self, agent: Any, env: Any) -> str:
        adapter = SpaceAdapter(env.observation_space(agent), env.action_space(agent))
        name = re.sub(r"[_-]?\d+$", "", str(agent)) or "agent"
        namesakes = [each for key, each in self._adapters.items() if key.startswith(f"{name}?")]
        if any(each.spec != adapter.spec for each in namesakes):
            name = str(agent)
        self._keys[agent] = key = f"{name}?team={len(self._keys)}"
        self._adapters[key] = adapter
        return key


def _function_of(module: Any, name: str) -> Callable[..., Any]:
    make: Callable[..., Any] | None = getattr(module, "parallel_env", getattr(module, "env", None))
    if not make:
        raise GameError(f"The module '{name}' has neither `parallel_env` nor `env`.")
    return make


def _registered(env_id: str) -> Callable[..., Any]:
    if not hasattr(pettingzoo, "make"):
        raise GameError(
            f"PettingZoo {pettingzoo.__version__} has no registry in which to find '{env_id}'. "
            "Upgrade it, or name a module, as in pettingzoo:pettingzoo.classic.tictactoe_v3."
        )
    from pettingzoo.env_registry.exceptions import PettingZooRegistryError

    for kind in ("parallel", "aec"):
        try:
            return partial(pettingzoo.make, kind, pettingzoo.spec(kind, env_id))
        except PettingZooRegistryError as error:
            problem = error
    raise GameError(f"PettingZoo cannot make '{env_id}': {problem}")


def _play_parallel(env: Any, seed: int | None, make_record: _MakeRecord) -> _Episodes:
    """Endless episodes of an environment whose agents all act at once."""
    records: list[_Record] = []
    while True:
        obs, infos = env.reset(seed=seed)
        seed = None
        latest = {a: make_record(a, obs[a], 0.0, infos.get(a)) for a in env.agents}
        records += latest.values()
        while not all(record.ended for record in latest.values()) or set(env.agents) - set(latest):
            obs, rewards, terminations, truncations, infos = env.step((yield records))
            records = []
            present = set(env.agents)
            for agent in dict.fromkeys([*obs, *latest]):
                reward = rewards.get(agent, 0.0)
                truncated = truncations.get(agent, False)
                terminated = terminations.get(agent, False) or not (truncated or agent in present)
                ended = terminated or truncated
                if ended and agent in latest and latest[agent].ended:
                    continue  # some environments go on listing an agent after its end
                if agent in obs:
                    info = infos.get(agent)
                    latest[agent] = make_record(
                        agent, obs[agent], reward, info, terminated, truncated
                    )
                elif ended:
                    row = latest[agent].row._replace(
                        reward=float(reward), interrupted=not terminated
                    )
                    latest[agent] = _Record(agent, row, ended=True)
                else:
                    continue
                records.append(latest[agent])


def _play_aec(env: Any, seed: int | None, make_record: _MakeRecord) -> _Episodes:
    """Endless episodes of an environment whose agents take turns."""
    records: list[_Record] = []
    while True:
        env.reset(seed=seed)
        seed = None
        for agent in env.agent_iter():
            obs, reward, terminated, truncated, info = env.last()
            records.append(make_record(agent, obs, reward, info, terminated, truncated))
            if terminated or truncated:
                env.step(None)
            else:
                actions = yield records
                records = []
                env.step(actions[agent])
