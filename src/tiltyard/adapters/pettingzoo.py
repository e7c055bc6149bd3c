"""A game as a PettingZoo environment, in which all agents act at once."""

from collections.abc import Mapping, Sequence
from typing import Any

from pettingzoo import ParallelEnv

from tiltyard.adapters.scene import Game, Record, Scene
from tiltyard.adapters.spaces import Spaces


class PettingZooEnv(ParallelEnv):  # type: ignore[misc]
    """Controls all agents. The arguments are those of `GymnasiumEnv`, without `behavior`.

    An agent's name has the form `Name?team=0?agent_id=3`. PettingZoo gives an agent one episode,
    so one that begins another is idle until the next reset. A step ends when any agent decides.
    `info["deciding"]` marks those that do; the others keep their observation, and their actions
    are ignored.
    """

    def __init__(
        self,
        env: Game = None,
        *,
        parameters: Mapping[str, Any] | None = None,
        render_mode: str | None = None,
        **flags: Any,
    ) -> None:
        self._scene = Scene(env, parameters, render_mode, **flags)
        self.render_mode = render_mode
        self.metadata = self._scene.screen.metadata | {
            "name": "tiltyard",
            "is_parallelizable": True,
        }
        self._spaces: dict[str, Spaces] = {}  # by the agent's name
        self.possible_agents: list[str] = []  # grows as they appear
        self.reset()

    def observation_space(self, agent: str) -> Any:
        return self._spaces[agent].observation

    def action_space(self, agent: str) -> Any:
        return self._spaces[agent].action

    def reset(
        self, seed: int | None = None, options: Any = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Resets the game, and returns the observation and the info of each agent."""
        self.agents: list[str] = []
        self._latest: dict[str, Record] = {}
        obs, *_, infos = self._advance(self._scene.reset(seed))
        return obs, infos

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """Returns observations, rewards, terminations, truncations and infos, each by name."""
        chosen = {
            self._latest[name].agent: self._spaces[name].from_action(action)
            for name, action in actions.items()
            if name in self._deciding
        }
        return self._advance(self._scene.step(chosen))

    def render(self) -> Any:
        """With `render_mode="rgb_array"`, a picture of the game."""
        return self._scene.screen.render()

    def close(self) -> None:
        self._scene.close()

    def _advance(self, records: Sequence[Record]) -> tuple[dict[str, Any], ...]:
        """Takes in the records, and steps on until an agent decides or none is left."""
        latest = self._latest
        rewards = dict.fromkeys(self.agents, 0.0)
        self._deciding: set[str] = set()
        while True:
            for record in records:
                name = f"{record.agent.key}?agent_id={record.agent.id}"
                if name not in self._spaces:
                    self._spaces[name] = Spaces(self._scene.specs[record.agent.key])
                    self.possible_agents.append(name)
                took_no_part = record.first and record.done and record.reward == 0
                if took_no_part or (name in latest and latest[name].done):
                    continue
                latest[name] = record
                rewards[name] = rewards.get(name, 0.0) + record.reward
                if not record.done:
                    self._deciding.add(name)
            self.agents = [name for name in rewards if not latest[name].done]
            if self._deciding or not self.agents:
                break
            records = self._scene.step({})
        obs, terminated, truncated, infos = {}, {}, {}, {}
        for name in rewards:
            record = latest[name]
            obs[name] = self._spaces[name].to_observation(record.obs)
            terminated[name] = record.terminated
            truncated[name] = record.truncated
            infos[name] = self._spaces[name].to_info(record.action_mask)
            infos[name]["deciding"] = name in self._deciding
        return obs, rewards, terminated, truncated, infos
