"""What the two PettingZoo wrappers share. They have the style of its release 1.15."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mlagents_envs.base_env import ActionTuple, BaseEnv, DecisionSteps, TerminalSteps
from mlagents_envs.envs._gym import action_space, combined, gym


class Record(NamedTuple):
    """A decision of one agent, or the end of its episode."""

    agent: str
    observation: Any
    reward: float
    done: bool
    info: dict[str, Any]


class UnityPettingzooBaseEnv:
    """Keeps the latest record of each agent. An agent's name is `<behavior>?agent_id=<id>`."""

    def __init__(
        self, env: BaseEnv, seed: int | None = None, metadata: dict[str, Any] | None = None
    ) -> None:
        self._env = env
        self._seed = seed
        self.metadata = metadata or {}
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
    def observation_spaces(self) -> dict[str, Any]:
        return {agent: self.observation_space(agent) for agent in self._known}

    @property
    def action_spaces(self) -> dict[str, Any]:
        return {agent: self.action_space(agent) for agent in self._known}

    @property
    def side_channel(self) -> dict[str, Any]:
        """The side channels, by the name of their class."""
        manager = getattr(self._env, "_channels", None)
        channels = manager._side_channels_dict.values() if manager else ()
        return {type(channel).__name__: channel for channel in channels}

    def observation_space(self, agent: str) -> Any:
        return self._observation_spaces[agent.rpartition("?agent_id=")[0]]

    def action_space(self, agent: str) -> Any:
        return self._action_spaces[agent.rpartition("?agent_id=")[0]]

    def reset(self) -> Any:
        self._env.reset()
        self._clear_agents()
        latest = {record.agent: record for record in self._read()}  # not the end that it caused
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

    def _act(self, agent: str, action: Any) -> None:
        if action is None:
            return
        behavior, number = self._known[agent]
        space = self._action_spaces[behavior]
        hybrid = isinstance(space, gym.spaces.Tuple)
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
        self._env.step()
        self._set_records(self._read())

    def _set_records(self, records: list[Record]) -> None:
        """Make these the current records. If an agent has two, the end of its episode is used."""
        first: dict[str, Record] = {}
        for record in records:
            first.setdefault(record.agent, record)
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
                boxes = [gym.spaces.Box(-np.inf, np.inf, shape, np.float32) for shape in shapes]
                self._observation_spaces[behavior] = combined(boxes)
                self._action_spaces[behavior] = action_space(spec.action_spec)
                self._action_spaces[behavior].seed(self._seed)
            for steps in reversed(self._env.get_steps(behavior)):
                records += self._records(behavior, steps)
        return records

    def _records(self, behavior: str, steps: DecisionSteps | TerminalSteps) -> Iterator[Record]:
        for row, number in enumerate(steps.agent_id):
            agent = f"{behavior}?agent_id={number}"
            obs = [column[row] for column in steps.obs]
            self._known[agent] = behavior, number
            observation: Any = obs if obs[1:] else obs[0]
            info = {
                "behavior_name": behavior,
                "group_id": steps.group_id[row],
                "group_reward": steps.group_reward[row],
            }
            if isinstance(steps, TerminalSteps):
                info["interrupted"] = steps.interrupted[row]
            elif steps.action_mask:
                masks = [mask[row] for mask in steps.action_mask]
                observation = {"observation": obs, "action_mask": masks}
            done = isinstance(steps, TerminalSteps)
            yield Record(agent, observation, steps.reward[row], done, info)
