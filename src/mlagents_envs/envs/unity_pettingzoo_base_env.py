"""What the two PettingZoo wrappers share. They have the style of its release 1.15."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mlagents_envs.base_env import ActionTuple, BaseEnv, DecisionSteps, TerminalSteps
from mlagents_envs.envs._gym import action_space, gym


class Record(NamedTuple):
    """A decision of one agent, or the end of its episode."""

    agent: str
    observation: Any
    reward: float
    done: bool
    info: dict[str, Any]


class UnityPettingzooBaseEnv:
    """An agent is called `<behavior>?agent_id=<id>`."""

    def __init__(
        self, env: BaseEnv, seed: int | None = None, metadata: dict[str, Any] | None = None
    ) -> None:
        self._env, self._seed, self.metadata = env, seed, metadata or {}
        self._spaces: dict[str, tuple[Any, Any]] = {}  # by behavior
        self._closed = False
        self.rewards: dict[str, float] = {}
        if not env.behavior_specs:
            env.step()
        self._forget()
        self._show(self._read())

    @property
    def agents(self) -> list[str]:
        return sorted(self._live)

    @property
    def num_agents(self) -> int:
        return len(self._live)

    @property
    def possible_agents(self) -> list[str]:
        """Those seen since the last reset."""
        return sorted(self._known)

    @property
    def observation_spaces(self) -> dict[str, Any]:
        return {agent: self.observation_space(agent) for agent in self._known}

    @property
    def action_spaces(self) -> dict[str, Any]:
        return {agent: self.action_space(agent) for agent in self._known}

    @property
    def side_channel(self) -> dict[str, Any]:
        """By the name of their class."""
        manager = getattr(self._env, "_channels", None)
        return (
            {type(c).__name__: c for c in manager._side_channels_dict.values()} if manager else {}
        )

    def observation_space(self, agent: str) -> Any:
        return self._spaces[agent.rpartition("?agent_id=")[0]][0]

    def action_space(self, agent: str) -> Any:
        return self._spaces[agent.rpartition("?agent_id=")[0]][1]

    def reset(self) -> Any:
        self._env.reset()
        self._forget()
        latest = {record.agent: record for record in self._read()}  # not the end that it caused
        self._show([record._replace(reward=0.0) for record in latest.values()])

    def seed(self, seed: int | None = None) -> None:
        """Of the action spaces."""
        self._seed = seed
        for _, actions in self._spaces.values():
            actions.seed(seed)

    def render(self, mode: str = "human") -> None:
        """The game has a window of its own."""

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._env.close()

    def _forget(self) -> None:
        self._known: dict[str, tuple[str, int]] = {}  # behavior and id
        self._live: list[str] = []

    def _act(self, agent: str, action: Any) -> None:
        if action is None:
            return
        (behavior, number), space = self._known[agent], self.action_space(agent)
        spec, hybrid = (
            self._env.behavior_specs[behavior].action_spec,
            isinstance(space, gym.spaces.Tuple),
        )
        parts = zip(action, space, strict=True) if hybrid else [(action, space)]
        rows = []
        for value, part in parts:
            exact = np.asarray(value).astype(part.dtype, casting="same_kind")
            if not part.contains(exact):
                raise gym.error.Error(f"The action {action} is not in the space {space}.")
            rows.append(exact.reshape(1, -1))
        given = ActionTuple(None, *rows) if spec.is_discrete() else ActionTuple(*rows)
        self._env.set_action_for_agent(behavior, number, given)

    def _advance(self) -> None:
        self._env.step()
        self._show(self._read())

    def _show(self, records: list[Record]) -> None:
        """Of an agent that has ended and already decides again, the end is shown."""
        first: dict[str, Record] = {}
        for record in records:
            first.setdefault(record.agent, record)
        self._live = list(first)
        self._observations = {agent: record.observation for agent, record in first.items()}
        self.rewards = {agent: record.reward for agent, record in first.items()}
        self.dones = {agent: record.done for agent, record in first.items()}
        self.infos = {agent: record.info for agent, record in first.items()}

    def _read(self) -> list[Record]:
        """An agent's end comes before its next decision."""
        records: list[Record] = []
        for behavior, spec in self._env.behavior_specs.items():
            if behavior not in self._spaces:
                parts = [
                    gym.spaces.Box(-np.inf, np.inf, s.shape, np.float32)
                    for s in spec.observation_specs
                ]
                self._spaces[behavior] = (
                    gym.spaces.Tuple(parts) if parts[1:] else parts[0],
                    action_space(spec.action_spec),
                )
                self._spaces[behavior][1].seed(self._seed)
            for steps in reversed(self._env.get_steps(behavior)):
                records += self._take(behavior, steps)
        return records

    def _take(self, behavior: str, steps: DecisionSteps | TerminalSteps) -> Iterator[Record]:
        for row, number in enumerate(steps.agent_id):
            agent, obs = f"{behavior}?agent_id={number}", [column[row] for column in steps.obs]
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
