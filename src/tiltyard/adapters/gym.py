"""A game as a Gymnasium environment: one of its agents, or a slot for each."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, utils

from tiltyard.adapters.scene import Agent, Record, Scene
from tiltyard.adapters.spaces import Spaces
from tiltyard.core.errors import ConfigError, listing
from tiltyard.core.specs import BehaviorSpec, behavior_name
from tiltyard.core.steps import Bools

log = logging.getLogger(__name__)

Game = str | os.PathLike[str] | None


class GymnasiumEnv(gymnasium.Env[Any, Any]):
    """The first agent of a behavior. The others stand idle.

    `env` and the keywords are those of `tiltyard.train`, and `parameters` is its
    `environment_parameters`. `behavior` is needed if the game has several.
    """

    def __init__(
        self,
        env: Game = None,
        *,
        behavior: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        **flags: Any,
    ) -> None:
        self._scene = Scene(env, parameters, flags)
        self._behavior, spec = _choose(self._scene, behavior)
        self._spaces = Spaces(spec)
        self.observation_space, self.action_space = self._spaces.observation, self._spaces.action
        self._record: Record | None = None
        self._next_episode: Record | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """If the agent has already begun its next episode, the game is not disturbed."""
        super().reset(seed=seed)
        record, self._next_episode = self._next_episode if seed is None else None, None
        records = [] if record else self._scene.reset(seed)
        while not (
            record := record
            or next((r for r in records if _is_of(r, self._behavior) and not r.ended), None)
        ):
            records = self._scene.step({})
        self._record = record
        return self._spaces.observe(record.obs), self._spaces.info(record.action_mask)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._record is None or self._record.ended:
            raise gymnasium.error.ResetNeeded("Call reset before step, and after each episode.")
        agent = self._record.agent
        records = self._scene.step({agent: self._spaces.act(action)})
        while not (own := [record for record in records if record.agent == agent]):
            records = self._scene.step({})
        self._record = record = own[0]
        self._next_episode = next((each for each in own[1:] if not each.ended), None)
        obs, info = self._spaces.observe(record.obs), self._spaces.info(record.action_mask)
        return obs, record.reward, record.terminated, record.truncated, info

    def action_masks(self) -> Bools:
        """True for each choice that is allowed, with the branches side by side."""
        assert self._record, "Call reset first."
        return self._record.action_mask.copy()

    def close(self) -> None:
        self._scene.close()


class GymnasiumVectorEnv(VectorEnv[Any, Any, Any]):
    """A slot for each agent of a behavior: as many as decide first, or `agents`.

    An episode's last observation is in `info["final_obs"]`, and the step gives the first of the
    next. A step ends when any agent decides. `info["deciding"]` marks those that do; the others
    keep their observation, and their actions are ignored.
    """

    def __init__(
        self,
        env: Game = None,
        *,
        behavior: str | None = None,
        agents: int | None = None,
        parameters: Mapping[str, Any] | None = None,
        **flags: Any,
    ) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self._scene = Scene(env, parameters, flags)
        self._behavior, self._spec = _choose(self._scene, behavior)
        self._spaces, self._warned = Spaces(self._spec), False
        self.num_envs = agents or sum(_is_of(r, self._behavior) for r in self._scene.reset(None))
        self.single_observation_space = self._spaces.observation
        self.single_action_space = self._spaces.action
        self.observation_space = utils.batch_space(self._spaces.observation, self.num_envs)
        self.action_space = utils.batch_space(self._spaces.action, self.num_envs)
        self._agents: list[Agent | None] = []  # by slot: the one that has it, or had it last

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        n, nothing = (
            self.num_envs,
            tuple(np.zeros(s.shape, s.dtype) for s in self._spec.observations),
        )
        self._agents = [None for _ in range(n)]
        self._slots: dict[Agent, int] = {}  # of those that are playing
        self._obs = [self._spaces.observe(nothing)] * n
        self._action_mask = np.ones((n, self._spec.actions.choices), bool)
        obs, *_, info = self._advance(self._scene.reset(seed))
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if not self._agents:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if len(each := list(utils.iterate(self.action_space, actions))) != self.num_envs:
            raise ConfigError(f"There are {self.num_envs} slots, but {len(each)} actions.")
        chosen = {
            a: self._spaces.act(each[slot])
            for a, slot in self._slots.items()
            if self._deciding[slot]
        }
        return self._advance(self._scene.step(chosen))

    def close_extras(self, **kwargs: Any) -> None:
        self._scene.close()

    def _advance(self, records: Sequence[Record]) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        n = self.num_envs
        rewards, final = np.zeros(n), np.full(n, None, object)
        self._deciding: Bools = np.zeros(n, bool)
        terminated, truncated = np.zeros(n, bool), np.zeros(n, bool)
        while True:
            for record in records:
                if (slot := self._slot(record)) is None:
                    continue
                rewards[slot] += record.reward
                self._obs[slot] = self._spaces.observe(record.obs)
                if record.ended:
                    terminated[slot], truncated[slot] = record.terminated, record.truncated
                    final[slot] = self._obs[self._slots.pop(record.agent)]
                else:
                    self._deciding[slot], self._action_mask[slot] = True, record.action_mask
            if self._deciding.any():
                break
            records = self._scene.step({})
        info: dict[str, Any] = {"deciding": self._deciding.copy()}
        if self._spec.actions.branches:
            info["action_mask"] = self._action_mask.copy()
        info |= {f"_{key}": np.ones(n, bool) for key in info}
        if (ended := terminated | truncated).any():
            info |= {
                "final_obs": final,
                "_final_obs": ended,
                "final_info": {},
                "_final_info": ended.copy(),
            }
        space: Any = self.single_observation_space
        obs = utils.concatenate(space, self._obs, cast(Any, utils.create_empty_array(space, n)))
        return obs, rewards, terminated, truncated, info

    def _slot(self, record: Record) -> int | None:
        """An agent that begins an episode gets its old slot back, or else any that is free."""
        if record.first and not record.ended and _is_of(record, self._behavior):
            free = sorted(set(range(self.num_envs)) - set(self._slots.values()))
            if slots := [slot for slot in free if self._agents[slot] == record.agent] or free:
                self._slots[record.agent], self._agents[slots[0]] = slots[0], record.agent
            elif not self._warned:
                self._warned = True
                log.warning(
                    "There are more agents than the %d slots. The rest stand idle; see `agents`.",
                    self.num_envs,
                )
        return self._slots.get(record.agent)


def _is_of(record: Record, behavior: str) -> bool:
    return behavior in (record.agent[0], behavior_name(record.agent[0]))


def _choose(scene: Scene, wanted: str | None) -> tuple[str, BehaviorSpec]:
    """By its name for all teams, or as `Name?team=0` for one."""
    by_name = {behavior_name(key): spec for key, spec in scene.specs.items()}
    name = wanted or (next(iter(by_name)) if len(by_name) == 1 else "")
    if not (spec := (scene.specs | by_name).get(name)):
        scene.close()
        raise ConfigError(
            f"The game starts with the behaviors {listing(by_name)}. Choose one with `behavior`."
        )
    return name, spec
