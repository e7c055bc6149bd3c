"""`AgentGroup`: agents that win or lose together."""

from collections.abc import Iterable

from tiltyard.core.constants import FLOAT32_MAX
from tiltyard.core.errors import AgentError
from tiltyard.game.agent import Agent


class AgentGroup:
    """Agents that share a group reward, like Unity's SimpleMultiAgentGroup.

    A disabled agent leaves its group, so add it again after you enable it.
    """

    def __init__(self, agents: Iterable[Agent] = ()) -> None:
        self._agents: list[Agent] = []
        self._id = 0
        self._last_to_leave: Agent | None = None
        for agent in agents:
            self.add(agent)

    @property
    def agents(self) -> tuple[Agent, ...]:
        """The agents that are in the group now."""
        return tuple(self._agents)

    def add(self, agent: Agent) -> None:
        """Add an agent that is in an Academy, and in no other group."""
        impl = agent._impl
        if impl.group is self:
            return
        if impl.group:
            raise AgentError(f"{impl.label} is in another group. Remove it from that one first.")
        if self._agents and self._agents[0].academy is not agent.academy:
            raise AgentError(f"{impl.label} is in another Academy than the rest of its group.")
        self._id = self._id or next(agent.academy._registry.group_ids)
        self._agents.append(agent)
        impl.group = self

    def remove(self, agent: Agent) -> None:
        """Remove an agent, if it is in this group. Its episode goes on."""
        if agent._impl.group is self:
            self._agents = [other for other in self._agents if other is not agent]
            agent._impl.group = None
            self._last_to_leave = agent

    def add_reward(self, reward: float, name: str | None = None) -> None:
        """Add to the group reward. Each agent in the group gets all of it, beside its own."""
        self._reward(reward, name, replace=False)

    def set_reward(self, reward: float, name: str | None = None) -> None:
        """Replace all group reward that was added since each agent last observed."""
        self._reward(reward, name, replace=True)

    def end_episode(self) -> None:
        """End the episodes as won or lost. All agents observe the end before any begins anew."""
        self._end_episodes(interrupted=False)

    def interrupt_episode(self) -> None:
        """End the episodes because the group ran out of time."""
        self._end_episodes(interrupted=True)

    def _end_episodes(self, *, interrupted: bool) -> None:
        impls = [agent._impl for agent in self._agents if agent.enabled]
        for impl in impls:
            impl.end_episode(interrupted=interrupted)
        for impl in impls:
            if impl.enabled:
                impl.begin_episode()

    def _reward(self, reward: float, name: str | None, *, replace: bool) -> None:
        if reward and not self._agents and self._last_to_leave is not None:
            self._last_to_leave._impl.count_discarded_rewards("empty group")
        for agent in self._agents:
            impl = agent._impl
            value = float(reward)
            if not abs(reward) < FLOAT32_MAX:
                value = impl.non_finite_reward(value, " by its group")
            impl.group_reward = value if replace else impl.group_reward + value
            if replace:
                impl.group_terms.pending.clear()
            if name is not None:
                impl.group_terms.add(name, value)
