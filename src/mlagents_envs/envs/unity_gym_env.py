"""One agent as an environment of Gym or Gymnasium."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlagents_envs.base_env import BaseEnv
from mlagents_envs.envs._gym import action_space, check_reset_keywords, gym, release
from mlagents_envs.logging_util import get_logger

logger = get_logger(__name__)

GymStepResult = tuple[Any, float, bool, dict[str, Any]]


class UnityGymException(gym.error.Error):  # type: ignore[misc]
    """The game is not one that this wrapper can show."""


class ActionFlattener:
    """All combinations of several branches as one, with the last branch changing fastest."""

    def __init__(self, branched_action_space: Sequence[int]) -> None:
        combinations = itertools.product(*map(range, branched_action_space))
        self.action_lookup = dict(enumerate(map(list, combinations)))
        self.action_space = gym.spaces.Discrete(len(self.action_lookup))

    def lookup_action(self, action: int) -> list[int]:
        return self.action_lookup[int(action)]


class UnityToGymWrapper(gym.Env):  # type: ignore[misc]
    """A game with one agent. The observation is its first image, or else all its vectors joined.

    With `allow_multiple_obs` it is a list: all images, and then those vectors. `step` returns
    four values, as in ML-Agents, until `reset` is given a `seed` or `options`.
    """

    metadata = {"render_modes": ["rgb_array"], "render.modes": ["rgb_array"]}  # noqa: RUF012
    reward_range = (-np.inf, np.inf)

    def __init__(
        self,
        unity_env: BaseEnv,
        uint8_visual: bool = False,
        flatten_branched: bool = False,
        allow_multiple_obs: bool = False,
        action_space_seed: int | None = None,
    ) -> None:
        self._env = unity_env
        self._allow_multiple_obs = allow_multiple_obs
        if not unity_env.behavior_specs:
            unity_env.step()
        if len(unity_env.behavior_specs) != 1:
            raise UnityGymException("A Gym environment has exactly one behavior.")
        ((self.name, self.group_spec),) = unity_env.behavior_specs.items()
        shapes = [sensor.shape for sensor in self.group_spec.observation_specs]
        self._images = [i for i, shape in enumerate(shapes) if len(shape) == 3]
        self._vectors = [i for i, shape in enumerate(shapes) if len(shape) == 1 and shape[0]]
        if not (self._images or self._vectors):
            raise UnityGymException("The agent has neither an image nor a vector to observe.")
        actions = self.group_spec.action_spec
        if not (actions.is_discrete() or actions.is_continuous()):
            raise UnityGymException("This wrapper takes continuous or discrete actions, not both.")
        self.uint8_visual = uint8_visual
        self._todays_style = False
        self.render_mode = "rgb_array" if self._images else None
        self.reset()

        self.action_size = self.group_spec.action_size
        self.action_space = action_space(actions)
        self._flattener = None
        if flatten_branched and actions.discrete_size > 1:
            self._flattener = ActionFlattener(actions.discrete_branches)
            self.action_space = self._flattener.action_space
        if action_space_seed is not None:
            self.action_space.seed(action_space_seed)
        top, kind = (255, np.uint8) if uint8_visual else (1, np.float32)
        parts = [gym.spaces.Box(0, top, shapes[i], kind) for i in self._images]
        if size := sum(shapes[i][0] for i in self._vectors):
            parts.append(gym.spaces.Box(-np.inf, np.inf, (size,), np.float32))
        self.observation_space = gym.spaces.Tuple(parts) if allow_multiple_obs else parts[0]

    def reset(self, **keywords: Any) -> Any:
        """`seed` does not reach the game, which takes one only when it starts."""
        check_reset_keywords(keywords)
        if keywords and release(gym) >= (0, 26):
            self._todays_style = True
            super().reset(**keywords)
        self._env.reset()
        observation, _, _, info = self._outcome()
        return (observation, info) if self._todays_style else observation

    def step(self, action: Any) -> Any:
        if self.game_over:
            raise UnityGymException("The episode has ended. Call reset before step.")
        if self._flattener:
            action = self._flattener.lookup_action(action)
        row = np.reshape(action, (1, self.action_size))
        actions = self.group_spec.action_spec._validate_action(row, 1, self.name)
        self._env.set_actions(self.name, actions)
        self._env.step()
        observation, reward, done, info = self._outcome()
        if not self._todays_style:
            return observation, reward, done, info
        truncated = done and bool(info["step"].interrupted[0])
        return observation, float(reward), done and not truncated, truncated, info

    def render(self, mode: str = "rgb_array") -> Any:
        """The first image. In today's style it is bytes of the shape (height, width, 3)."""
        if not self._todays_style or self.visual_obs is None:
            return self.visual_obs
        image = self.visual_obs if self.uint8_visual else 255 * self.visual_obs
        if not self.group_spec.observation_specs[self._images[0]].channels_last:
            image = image.transpose(1, 2, 0)
        return (image if image.shape[2] == 3 else image[..., [0, 0, 0]]).astype(np.uint8)

    def close(self) -> None:
        self._env.close()

    def seed(self, seed: Any = None) -> None:
        logger.warning("A running game cannot be seeded. Give the seed to UnityEnvironment.")

    def _outcome(self) -> GymStepResult:
        decisions, terminals = self._env.get_steps(self.name)
        count = max(len(decisions), len(terminals))
        if count > 1:
            raise UnityGymException(f"A Gym environment has one agent, and this game has {count}.")
        self.game_over = len(terminals) > 0
        steps = terminals or decisions
        parts = [steps.obs[i][0] for i in self._images]
        if self.uint8_visual:
            parts = [(255.0 * image).astype(np.uint8) for image in parts]
        self.visual_obs = parts[0] if parts else None
        if self._vectors:
            parts.append(np.concatenate([steps.obs[i][0] for i in self._vectors]))
        several = tuple(parts) if self._todays_style else parts
        observation = several if self._allow_multiple_obs else parts[0]
        return observation, steps.reward[0], self.game_over, {"step": steps}
