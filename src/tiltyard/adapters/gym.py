"""A game as a Gymnasium environment: for one agent, or as a vector with a slot for each."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, utils

from tiltyard.adapters.scene import Agent, Game, Record, Scene
from tiltyard.adapters.screen import RENDER_MODES
from tiltyard.adapters.spaces import Spaces
from tiltyard.core.errors import ConfigError, listing
from tiltyard.core.specs import BehaviorSpec, behavior_name
from tiltyard.core.steps import Bools

log = logging.getLogger(__name__)


class GymnasiumEnv(gymnasium.Env[Any, Any]):
    """Controls the first agent of a behavior. The other agents are idle.

    `env` and the keywords are those of `tiltyard.train`, and `parameters` is its
    `environment_parameters`. `behavior` is needed if the game has several.
    """

    metadata = {"render_modes": RENDER_MODES}  # noqa: RUF012 - `gymnasium.make` reads it here

    def __init__(
        self,
        env: Game = None,
        *,
        behavior: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        render_mode: str | None = None,
        **flags: Any,
    ) -> None:
        self._scene = Scene(env, parameters, render_mode, **flags)
        self.render_mode = render_mode
        self.metadata = self._scene.screen.metadata
        self._behavior, spec = _choose_behavior(self._scene, behavior)
        self._spaces = Spaces(spec)
        self.observation_space = self._spaces.observation
        self.action_space = self._spaces.action
        self._record: Record | None = None
        self._next_episode: list[Record] = []  # its first record, if that has arrived

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Resets the game, unless the agent has begun its next episode and no seed is given."""
        super().reset(seed=seed)
        records = self._next_episode
        self._next_episode = []
        if seed is not None or not records:
            records = self._scene.reset(seed)
        while True:
            for record in records:
                if _has_behavior(record, self._behavior) and not record.done:
                    self._record = record
                    obs = self._spaces.to_observation(record.obs)
                    return obs, self._spaces.to_info(record.action_mask)
            records = self._scene.step({})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Runs the game until the agent's next decision, or the end of its episode."""
        if self._record is None or self._record.done:
            raise gymnasium.error.ResetNeeded("Call reset before step, and after each episode.")
        agent = self._record.agent
        actions = {agent: self._spaces.from_action(action)}
        records: list[Record] = []
        while not records:
            records = [record for record in self._scene.step(actions) if record.agent == agent]
            actions = {}
        self._record = record = records[0]
        self._next_episode = [each for each in records[1:] if not each.done]
        obs = self._spaces.to_observation(record.obs)
        info = self._spaces.to_info(record.action_mask)
        return obs, record.reward, record.terminated, record.truncated, info

    def action_masks(self) -> Bools:
        """True for each choice that the agent may take, with the branches side by side."""
        assert self._record, "Call reset first."
        return self._record.action_mask.copy()

    def render(self) -> Any:
        """With `render_mode="rgb_array"`, a picture of the game."""
        return self._scene.screen.render()

    def close(self) -> None:
        self._scene.close()


class GymnasiumVectorEnv(VectorEnv[Any, Any, Any]):
    """Controls all agents of a behavior, each in one slot. The arguments are `GymnasiumEnv`'s.

    There are `agents` slots, or else one for each agent that decides in the first step. When an
    episode ends, the step gives the first observation of the next, and `info["final_obs"]` has the
    last one. A step ends when any agent decides. `info["deciding"]` marks those that do; the
    others keep their observation, and their actions are ignored.
    """

    def __init__(
        self,
        env: Game = None,
        *,
        behavior: str | None = None,
        agents: int | None = None,
        parameters: Mapping[str, Any] | None = None,
        render_mode: str | None = None,
        **flags: Any,
    ) -> None:
        self._scene = Scene(env, parameters, render_mode, **flags)
        self.render_mode = render_mode
        self.metadata = self._scene.screen.metadata | {"autoreset_mode": AutoresetMode.SAME_STEP}
        self._behavior, self._spec = _choose_behavior(self._scene, behavior)
        self._spaces = Spaces(self._spec)
        first_decisions = self._scene.reset(seed=None)
        self.num_envs = agents or sum(_has_behavior(r, self._behavior) for r in first_decisions)
        self.single_observation_space = self._spaces.observation
        self.single_action_space = self._spaces.action
        self.observation_space = utils.batch_space(self._spaces.observation, self.num_envs)
        self.action_space = utils.batch_space(self._spaces.action, self.num_envs)
        self._owners: list[Agent | None] = []  # by slot: the agent that has it, or had it last
        self._warned = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Resets the game. A slot without an agent observes zeros."""
        super().reset(seed=seed)
        zeros = tuple(np.zeros(sensor.shape, sensor.dtype) for sensor in self._spec.observations)
        self._obs = [self._spaces.to_observation(zeros)] * self.num_envs
        self._action_mask = np.ones((self.num_envs, self._spec.actions.choices), bool)
        self._owners = [None] * self.num_envs
        self._slots: dict[Agent, int] = {}  # of the agents that are in an episode
        obs, *_, info = self._advance(self._scene.reset(seed))
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Takes an action for each slot. Every array that it returns has a row for each."""
        if not self._owners:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        by_slot = list(utils.iterate(self.action_space, actions))
        if len(by_slot) != self.num_envs:
            raise ConfigError(f"There are {self.num_envs} slots, but {len(by_slot)} actions.")
        chosen = {
            agent: self._spaces.from_action(by_slot[slot])
            for agent, slot in self._slots.items()
            if self._deciding[slot]
        }
        return self._advance(self._scene.step(chosen))

    def render(self) -> Any:
        """With `render_mode="rgb_array"`, the picture of the game, once for each slot."""
        picture = self._scene.screen.render()
        return None if picture is None else (picture,) * self.num_envs

    def close_extras(self, **kwargs: Any) -> None:
        """Gymnasium's `close` calls this."""
        self._scene.close()

    def _advance(self, records: Sequence[Record]) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Takes in the records, and steps on until an agent with a slot decides."""
        n = self.num_envs
        rewards = np.zeros(n)
        terminated, truncated = np.zeros((2, n), bool)
        self._deciding: Bools = np.zeros(n, bool)
        info: dict[str, Any] = {}
        while True:
            for record in records:
                slot = self._slot(record)
                if slot is None:
                    continue
                rewards[slot] += record.reward
                self._obs[slot] = self._spaces.to_observation(record.obs)
                if record.done:
                    terminated[slot] = record.terminated
                    truncated[slot] = record.truncated
                    self._add_info(info, {"final_obs": self._obs[slot], "final_info": {}}, slot)
                    del self._slots[record.agent]
                else:
                    self._deciding[slot] = True
                    self._action_mask[slot] = record.action_mask
            if self._deciding.any():
                break
            records = self._scene.step({})
        # For each key, Gymnasium wants `_key` to mark the slots that have a value.
        info.update(deciding=self._deciding.copy(), _deciding=np.ones(n, bool))
        if self._spec.actions.branches:
            info.update(action_mask=self._action_mask.copy(), _action_mask=np.ones(n, bool))
        empty: Any = utils.create_empty_array(self._spaces.observation, n)
        obs = utils.concatenate(self._spaces.observation, self._obs, empty)
        return obs, rewards, terminated, truncated, info

    def _slot(self, record: Record) -> int | None:
        """An agent that begins an episode gets its old slot back, or else any that is free."""
        if record.first and not record.done and _has_behavior(record, self._behavior):
            free = sorted(set(range(self.num_envs)) - set(self._slots.values()))
            if free:
                slot = next((slot for slot in free if self._owners[slot] == record.agent), free[0])
                self._slots[record.agent] = slot
                self._owners[slot] = record.agent
            elif not self._warned:
                self._warned = True
                log.warning(
                    "There are more agents than the %d slots. The rest stand idle; see `agents`.",
                    self.num_envs,
                )
        return self._slots.get(record.agent)


def _has_behavior(record: Record, behavior: str) -> bool:
    return behavior in (record.agent.key, behavior_name(record.agent.key))


def _choose_behavior(scene: Scene, wanted: str | None) -> tuple[str, BehaviorSpec]:
    """`Name` chooses all teams of a behavior, and `Name?team=0` one of them."""
    by_name = {behavior_name(key): spec for key, spec in scene.specs.items()}
    name = wanted or (next(iter(by_name)) if len(by_name) == 1 else "")
    spec = (scene.specs | by_name).get(name)
    if not spec:
        scene.close()
        raise ConfigError(
            f"The game starts with the behaviors {listing(by_name)}. Choose one with `behavior`."
        )
    return name, spec
