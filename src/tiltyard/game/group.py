"""Agents that succeed or fail together."""

from collections.abc import Iterable

from tiltyard.core.constants import FLOAT32_MAX
from tiltyard.core.errors import AgentError
from tiltyard.game.agent import Agent


class AgentGroup:
    """An agent leaves on being disabled, and must be added again once it is enabled."""

    def __init__(self, agents: Iterable[Agent] = ()) -> None:
        self._agents: list[Agent] = []
        self._id = 0
        self._last_to_leave: Agent | None = None
        for agent in agents:
            self.add(agent)

    @property
    def agents(self) -> tuple[Agent, ...]:
        return tuple(self._agents)

    def add(self, agent: Agent) -> None:
        member = agent._member
        if member.group is self:
            return
        if member.group:
            raise AgentError(f"{member.label} is in another group. Remove it from that one first.")
        if any(other.academy is not agent.academy for other in self._agents[:1]):
            raise AgentError(f"{member.label} is in another Academy than the rest of its group.")
        self._id = self._id or agent.academy._stepper.new_group_id()
        self._agents.append(agent)
        member.group = self

    def remove(self, agent: Agent) -> None:
        if agent._member.group is self:
            self._agents = [other for other in self._agents if other is not agent]
            agent._member.group = None
            self._last_to_leave = agent

    def add_reward(self, reward: float) -> None:
        """Each present member gets all of it, apart from its own rewards."""
        self._note_if_lost(reward)
        for agent in self._agents:
            agent._member.group_reward += self._checked(agent, reward)

    def set_reward(self, reward: float) -> None:
        self._note_if_lost(reward)
        for agent in self._agents:
            agent._member.group_reward = self._checked(agent, reward)

    def end_episode(self) -> None:
        """All members observe the end before any begins anew."""
        self._finish(interrupted=False)

    def interrupt_episode(self) -> None:
        self._finish(interrupted=True)

    def _finish(self, *, interrupted: bool) -> None:
        members = [agent._member for agent in self._agents if agent.enabled]
        for member in members:
            member.finish(interrupted=interrupted)
        for member in members:
            if member.enabled:
                member.restart()

    def _note_if_lost(self, reward: float) -> None:
        if reward and not self._agents and self._last_to_leave is not None:
            self._last_to_leave._member.lose_rewards("empty group")

    def _checked(self, agent: Agent, reward: float) -> float:
        if not abs(reward) < FLOAT32_MAX:
            return agent._member.faulty_reward(float(reward), " by its group")
        return float(reward)
