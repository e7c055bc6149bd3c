"""A game as a PettingZoo environment, in which all agents act at once."""

from collections.abc import Mapping, Sequence
from typing import Any

from pettingzoo import ParallelEnv

from tiltyard.adapters.gym import Game
from tiltyard.adapters.scene import Agent, Record, Scene
from tiltyard.adapters.spaces import Spaces


class PettingZooEnv(ParallelEnv):  # type: ignore[misc]
    """An agent is called `<behavior>?team=<team>?agent_id=<id>`. See `GymnasiumEnv` for the rest.

    PettingZoo gives an agent one life, so one that begins again stands idle until the next reset.
    A step ends when any agent decides. `info["deciding"]` marks those that do; the others keep
    their observation, and their actions are ignored.
    """

    metadata = {"name": "tiltyard", "render_modes": [], "is_parallelizable": True}  # noqa: RUF012
    render_mode = None

    def __init__(
        self, env: Game = None, *, parameters: Mapping[str, Any] | None = None, **flags: Any
    ) -> None:
        self._scene = Scene(env, parameters, flags)
        self._known: dict[str, tuple[Agent, Spaces]] = {}
        self.possible_agents: list[str] = []  # which grows as they appear
        self.reset()

    def observation_space(self, agent: str) -> Any:
        return self._known[agent][1].observation

    def action_space(self, agent: str) -> Any:
        return self._known[agent][1].action

    def reset(
        self, seed: int | None = None, options: Any = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        self.agents: list[str] = []
        self._latest: dict[str, Record] = {}
        obs, *_, infos = self._advance(self._scene.reset(seed))
        return obs, infos

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        known = [(*self._known[name], actions[name]) for name in self._deciding if name in actions]
        return self._advance(self._scene.step({agent: spaces.act(a) for agent, spaces, a in known}))

    def render(self) -> None:
        """A player has a window of its own."""

    def close(self) -> None:
        self._scene.close()

    def _advance(self, records: Sequence[Record]) -> tuple[dict[str, Any], ...]:
        rewards, latest = dict.fromkeys(self.agents, 0.0), self._latest
        self._deciding: set[str] = set()
        while True:
            for record in records:
                name = self._name(record.agent)
                took_no_part = record.first and record.ended and record.reward == 0
                if took_no_part or (name in latest and latest[name].ended):
                    continue
                latest[name], rewards[name] = record, rewards.get(name, 0.0) + record.reward
                self._deciding |= set() if record.ended else {name}
            self.agents = [name for name in rewards if not latest[name].ended]
            if self._deciding or not self.agents:
                break
            records = self._scene.step({})
        shown = [(name, latest[name], self._known[name][1]) for name in rewards]
        return (
            {name: spaces.observe(record.obs) for name, record, spaces in shown},
            rewards,
            {name: record.terminated for name, record, _ in shown},
            {name: record.truncated for name, record, _ in shown},
            {
                n: spaces.info(record.action_mask) | {"deciding": n in self._deciding}
                for n, record, spaces in shown
            },
        )

    def _name(self, agent: Agent) -> str:
        if (name := f"{agent[0]}?agent_id={agent[1]}") not in self._known:
            self._known[name] = agent, Spaces(self._scene.specs[agent[0]])
            self.possible_agents.append(name)
        return name
