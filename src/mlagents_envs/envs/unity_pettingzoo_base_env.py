"""What the two PettingZoo wrappers share."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mlagents_envs.base_env import ActionTuple, BaseEnv, DecisionSteps, TerminalSteps
from mlagents_envs.envs._gym import action_space, check_reset_keywords, combined, gym
from mlagents_envs.envs._pettingzoo import HAS_TRUNCATION, spaces


class Record(NamedTuple):
    """A decision of one agent, or the end of its episode."""

    agent: str
    observation: Any
    reward: float
    done: bool
    info: dict[str, Any]


class UnityPettingzooBaseEnv:
    """Keeps the latest record of each agent. An agent's name is `<behavior>?agent_id=<id>`.

    It has the style of PettingZoo 1.15, until `reset` is given a `seed` or `options`. In today's
    style an agent plays one episode for each reset, and its mask is in its info.
    """

    render_mode = None

    def __init__(
        self, env: BaseEnv, seed: int | None = None, metadata: dict[str, Any] | None = None
    ) -> None:
        self._env = env
        self._seed = seed
        self.metadata = metadata or {"name": "unity", "render_modes": []}
        self._todays_style = False
        self._observation_spaces: dict[str, Any] = {}  # by behavior
        self._action_spaces: dict[str, Any] = {}
        self._closed = False
        if not env.behavior_specs:
            env.step()
        self._clear_agents()
        self._set_records(self._read())

    @property
    def agents(self) -> list[str]:
        return sorted(self._live)

    @property
    def num_agents(self) -> int:
        return len(self._live)

    @property
    def possible_agents(self) -> list[str]:
        """The agents seen since the last reset."""
        return sorted(self._known)

    @property
    def terminations(self) -> dict[str, bool]:
        truncations = self.truncations
        return {agent: done and not truncations[agent] for agent, done in self.dones.items()}

    @property
    def truncations(self) -> dict[str, bool]:
        return {agent: bool(info.get("interrupted")) for agent, info in self.infos.items()}

    @property
    def observation_spaces(self) -> dict[str, Any]:
        return {agent: self.observation_space(agent) for agent in self._known}

    @property
    def action_spaces(self) -> dict[str, Any]:
        return {agent: self.action_space(agent) for agent in self._known}

    @property
    def side_channel(self) -> dict[str, Any]:
        """The side channels, by the name of their class."""
        manager = getattr(self._env, "_side_channel_manager", None)
        channels = manager._side_channels_dict.values() if manager else ()
        return {type(channel).__name__: channel for channel in channels}

    def observation_space(self, agent: str) -> Any:
        return self._observation_spaces[agent.rpartition("?agent_id=")[0]]

    def action_space(self, agent: str) -> Any:
        return self._action_spaces[agent.rpartition("?agent_id=")[0]]

    def reset(self, *arguments: Any, **keywords: Any) -> Any:
        """`seed` does not reach the game, which takes one only when it starts."""
        check_reset_keywords(keywords)
        self._todays_style |= HAS_TRUNCATION and bool(arguments or keywords)
        self._env.reset()
        self._clear_agents()
        records = [record for record in self._read() if not (record.done and self._todays_style)]
        latest = {record.agent: record for record in records}  # not the end that it caused
        self._set_records([record._replace(reward=0.0) for record in latest.values()])

    def seed(self, seed: int | None = None) -> None:
        """Seed the action spaces."""
        self._seed = seed
        for space in self._action_spaces.values():
            space.seed(seed)

    def render(self, mode: str = "human") -> None:
        """The game has a window of its own."""

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._env.close()

    def _clear_agents(self) -> None:
        self._known: dict[str, tuple[str, int]] = {}  # behavior and id
        self._live: list[str] = []
        self._latest: dict[str, Record] = {}  # in today's style

    def _act(self, agent: str, action: Any) -> None:
        if action is None:
            return
        behavior, number = self._known[agent]
        space = self._action_spaces[behavior]
        hybrid = isinstance(space, spaces.Tuple)
        parts = zip(action, space, strict=True) if hybrid else [(action, space)]
        rows = []
        for value, part in parts:
            exact = np.asarray(value).astype(part.dtype, casting="same_kind")
            if not part.contains(exact):
                raise gym.error.Error(f"The action {action} is not in the space {space}.")
            rows.append(exact.reshape(1, -1))
        spec = self._env.behavior_specs[behavior].action_spec
        given = ActionTuple(rows[0], rows[1]) if hybrid else rows[0]
        self._env.set_action_for_agent(behavior, number, spec._validate_action(given, 1, behavior))

    def _advance(self) -> None:
        while True:
            self._env.step()
            records = self._read()
            if not self._todays_style:
                break
            # An agent's end comes before its next decision, which is then left out.
            first = {record.agent: record for record in reversed(records)}
            ended = {agent for agent, record in self._latest.items() if record.done}
            records = [record for agent, record in sorted(first.items()) if agent not in ended]
            if records or not self._live:
                break
        self._set_records(records)

    def _set_records(self, records: list[Record]) -> None:
        """Make these the current records. If an agent has two, the end of its episode is used."""
        first: dict[str, Record] = {}
        for record in records:
            first.setdefault(record.agent, record)
        if self._todays_style:  # agents that do not decide in this step are still there
            waiting = {agent: self._latest[agent]._replace(reward=0.0) for agent in self._live}
            first = waiting | first
            self._latest |= first
        self._live = list(first)
        self._observations = {agent: record.observation for agent, record in first.items()}
        self.rewards = {agent: record.reward for agent, record in first.items()}
        self.dones = {agent: record.done for agent, record in first.items()}
        self.infos = {agent: record.info for agent, record in first.items()}

    def _read(self) -> list[Record]:
        """Return the records of this step. An agent's end comes before its next decision."""
        records: list[Record] = []
        for behavior, spec in self._env.behavior_specs.items():
            if behavior not in self._action_spaces:
                shapes = [sensor.shape for sensor in spec.observation_specs]
                boxes = [spaces.Box(-np.inf, np.inf, shape, np.float32) for shape in shapes]
                self._observation_spaces[behavior] = combined(boxes, spaces)
                self._action_spaces[behavior] = action_space(spec.action_spec, spaces)
                self._action_spaces[behavior].seed(self._seed)
            for steps in reversed(self._env.get_steps(behavior)):
                records += self._records(behavior, steps)
        return records

    def _records(self, behavior: str, steps: DecisionSteps | TerminalSteps) -> Iterator[Record]:
        for row, number in enumerate(steps.agent_id):
            agent = f"{behavior}?agent_id={number}"
            obs = [column[row] for column in steps.obs]
            self._known[agent] = behavior, number
            observation: Any = (tuple(obs) if self._todays_style else obs) if obs[1:] else obs[0]
            info = {
                "behavior_name": behavior,
                "group_id": steps.group_id[row],
                "group_reward": steps.group_reward[row],
            }
            if isinstance(steps, TerminalSteps):
                info["interrupted"] = steps.interrupted[row]
            elif steps.action_mask:
                masks = [mask[row] for mask in steps.action_mask]
                if self._todays_style:
                    info["action_mask"] = _for_sampling(masks, self._action_spaces[behavior])
                else:
                    observation = {"observation": obs, "action_mask": masks}
            done = isinstance(steps, TerminalSteps)
            yield Record(agent, observation, steps.reward[row], done, info)


def _for_sampling(unavailable: list[Any], space: Any) -> Any:
    """The masks of the branches in the form that the space's `sample` takes, where 1 allows."""
    masks = tuple(np.logical_not(mask).astype(np.int8) for mask in unavailable)
    mask = masks[0] if len(masks) == 1 else masks
    return (None, mask) if isinstance(space, spaces.Tuple) else mask
