"""Copies of a PettingZoo environment as one game: simultaneous, or taking turns."""

import re
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping
from functools import partial
from typing import Any, NamedTuple

from tiltyard.core.errors import GameError
from tiltyard.core.steps import Actions, Report
from tiltyard.core.user_code import blaming, import_module
from tiltyard.envs.foreign import ForeignGame
from tiltyard.envs.spaces import Row, Translation


class _Seen(NamedTuple):
    """What the environment says of an agent. It may overwrite `obs` and `info` at its next call."""

    agent: Any
    obs: Any
    reward: float
    info: Any
    terminated: bool = False
    truncated: bool = False


class _Record(NamedTuple):
    """A lasting copy of that."""

    agent: Any
    row: Row
    ended: bool


_Keep = Callable[[_Seen], _Record]
_Play = Generator[list[_Record], dict[Any, Any], None]  # gives records, and is sent actions


class PettingZooGame(ForeignGame):
    """`player_0` and `player_1` are two teams of the behavior `player`, if their spaces agree.

    PettingZoo does not say who co-operates, so evaluation goes by the rewards.
    """

    def __init__(self, name: str, copies: int, seed: int, **keywords: Any) -> None:
        with blaming():
            module = import_module(name)
            parallel = getattr(module, "parallel_env", None)
            if not (make := parallel or getattr(module, "env", None)):
                raise GameError(f"The module '{name}' has neither `parallel_env` nor `env`.")
            self._envs = [make(**keywords) for _ in range(copies)]
        self._play = _together if parallel else _in_turns
        self._seed: int | None = seed
        self._plays: list[_Play] = []
        self._keys: dict[Any, str] = {}  # by agent
        self._as: dict[str, Translation] = {}  # by key
        self._asking: dict[str, list[tuple[int, Any]]] = {}  # by key: copy and agent

    def reset(self) -> Report:
        seed, self._seed = self._seed, None
        self._plays = [
            self._play(env, None if seed is None else seed + i, partial(self._keep, i))
            for i, env in enumerate(self._envs)
        ]
        with blaming():
            return self._report([next(play) for play in self._plays])

    def step(self, actions: Mapping[str, Actions]) -> Report:
        chosen: list[dict[Any, Any]] = [{} for _ in self._envs]
        for key, asking in self._asking.items():
            for (copy, agent), *action in zip(asking, *actions[key], strict=True):
                chosen[copy][agent] = self._as[key].action(*action)
        with blaming():
            return self._report(
                [play.send(each) for play, each in zip(self._plays, chosen, strict=True)]
            )

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _keep(self, copy: int, seen: _Seen) -> _Record:
        key = self._keys.get(seen.agent) or self._admit(seen.agent, self._envs[copy])
        interrupted = seen.truncated and not seen.terminated
        row = self._as[key].record(copy, seen.obs, seen.reward, seen.info, interrupted)
        return _Record(seen.agent, row, seen.terminated or seen.truncated)

    def _report(self, by_copy: list[list[_Record]]) -> Report:
        deciding, ended = defaultdict[str, list[Any]](list), defaultdict[str, list[Any]](list)
        self._asking = defaultdict(list)
        for copy, records in enumerate(by_copy):
            for record in records:
                key = self._keys[record.agent]
                if record.ended:
                    ended[key].append(record.row)
                else:
                    deciding[key].append(record.row)
                    self._asking[key].append((copy, record.agent))
        decisions, terminals = (
            {k: self._as[k].steps(v) for k, v in rows.items()} for rows in (deciding, ended)
        )
        return Report({key: each.spec for key, each in self._as.items()}, decisions, terminals)

    def _admit(self, agent: Any, env: Any) -> str:
        own = Translation(env.observation_space(agent), env.action_space(agent))
        name = re.sub(r"[_-]?\d+$", "", str(agent)) or "agent"
        if any(
            key.startswith(f"{name}?") and other.spec != own.spec for key, other in self._as.items()
        ):
            name = str(agent)
        self._keys[agent] = key = f"{name}?team={len(self._keys)}"
        self._as[key] = own
        return key


def _together(env: Any, seed: int | None, keep: _Keep) -> _Play:
    records: list[_Record] = []
    while True:
        obs, infos = env.reset(seed=seed)
        seed = None
        latest = {a: keep(_Seen(a, obs[a], 0.0, infos.get(a))) for a in env.agents}
        records += latest.values()
        while not all(record.ended for record in latest.values()) or set(env.agents) - set(latest):
            obs, rewards, terminations, truncations, infos = env.step((yield records))
            records, present = [], set(env.agents)
            for agent in dict.fromkeys([*obs, *latest]):
                reward, truncated = rewards.get(agent, 0.0), truncations.get(agent, False)
                terminated = terminations.get(agent, False) or not (truncated or agent in present)
                ended = terminated or truncated
                if ended and agent in latest and latest[agent].ended:
                    continue  # some environments go on listing an agent after its end
                if agent in obs:
                    seen = _Seen(agent, obs[agent], reward, infos.get(agent), terminated, truncated)
                    latest[agent] = keep(seen)
                elif ended:
                    row = latest[agent].row._replace(
                        reward=float(reward), interrupted=not terminated
                    )
                    latest[agent] = _Record(agent, row, ended=True)
                else:
                    continue
                records.append(latest[agent])


def _in_turns(env: Any, seed: int | None, keep: _Keep) -> _Play:
    records: list[_Record] = []
    while True:
        env.reset(seed=seed)
        seed = None
        for agent in env.agent_iter():
            obs, reward, terminated, truncated, info = env.last()
            records.append(keep(_Seen(agent, obs, reward, info, terminated, truncated)))
            if terminated or truncated:
                env.step(None)
            else:
                actions, records = (yield records), []
                env.step(actions[agent])
