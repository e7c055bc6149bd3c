"""A game as a `VecEnv` of Stable-Baselines3, with a slot for each agent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from tiltyard.adapters.gym import GymnasiumVectorEnv
from tiltyard.adapters.scene import Game
from tiltyard.core.errors import ConfigError


class SB3VecEnv(VecEnv):  # type: ignore[misc]
    """Controls all agents of a behavior. The arguments and the slots are `GymnasiumVectorEnv`'s.

    When an episode ends, the slot's info has `terminal_observation` and `TimeLimit.truncated`.
    """

    def __init__(self, env: Game = None, **arguments: Any) -> None:
        self._env = vector = GymnasiumVectorEnv(env, **arguments)
        actions = vector.single_action_space
        if isinstance(actions, spaces.Tuple):
            vector.close()
            raise ConfigError(
                "This behavior has continuous and discrete actions, and Stable-Baselines3 takes "
                "only one kind. Train it with tiltyard.train."
            )
        self._masks: Any = None  # [slots, choices], with discrete actions
        self._attributes: dict[str, Any] = {
            "render_mode": vector.render_mode,
            "observation_space": vector.single_observation_space,
            "action_space": actions,
            "metadata": vector.metadata,
        }
        super().__init__(vector.num_envs, vector.single_observation_space, actions)
        self.metadata = vector.metadata

    def reset(self) -> Any:
        """Resets the game. After `seed` it starts the game again, with that seed."""
        obs, info = self._env.reset(seed=self._seeds[0])
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = self._by_slot(info)
        return obs

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        obs, rewards, terminated, truncated, info = self._env.step(self._actions)
        infos, dones = self._by_slot(info), terminated | truncated
        for slot in np.flatnonzero(dones):
            infos[slot]["terminal_observation"] = info["final_obs"][slot]
            infos[slot]["TimeLimit.truncated"] = bool(truncated[slot] and not terminated[slot])
        return obs, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self._env.close()

    def get_images(self) -> Sequence[Any]:
        """One picture, because all slots are in the same game."""
        return (self._env.render() or (None,))[:1]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Each slot has `action_masks` if the actions are discrete, which MaskablePPO asks for."""
        slots = self._get_indices(indices)
        if attr_name == "action_masks" and not isinstance(self.action_space, spaces.Box):
            return [lambda slot=slot: self._masks[slot] for slot in slots]
        if attr_name == "render":
            return [self._env.render for _ in slots]
        if attr_name not in self._attributes:
            raise AttributeError(f"The slots of an SB3VecEnv have no attribute '{attr_name}'.")
        return [self._attributes[attr_name] for _ in slots]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Sets it for all slots, because they are one game."""
        self._attributes[attr_name] = value

    def env_method(
        self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any
    ) -> list[Any]:
        methods = self.get_attr(method_name, indices)
        return [method(*method_args, **method_kwargs) for method in methods]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _by_slot(self, info: dict[str, Any]) -> list[dict[str, Any]]:
        self._masks = info.get("action_mask")
        return [{"deciding": deciding} for deciding in info["deciding"].tolist()]
