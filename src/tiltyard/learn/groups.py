"""Follows groups whose members join, leave and decide at their own pace."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tiltyard.core.steps import Source, Steps
from tiltyard.learn.recurrent_states import forget_game


class GroupView(NamedTuple):
    """Who is with an agent at one of its records."""

    members: list[int]  # the serials of their latest records; its own comes first, if it counts
    group_terminated: bool  # it terminated, and no member is left
    mates_reward: float  # what the others received for themselves since its previous record


@dataclass(slots=True, eq=False)
class _Member:
    serial: int
    group: int = 0
    mates_reward: float = 0.0
    status: str = "playing"  # or "interrupted", or "terminated"


@dataclass
class _Scene:
    """One team in one game. Group ids mean nothing outside it."""

    agents: dict[int, _Member] = field(default_factory=dict)
    groups: dict[int, list[_Member]] = field(default_factory=dict)

    def mates(self, member: _Member) -> list[_Member]:
        return [other for other in self.groups.get(member.group, ()) if other is not member]

    def move(self, member: _Member, group: int) -> None:
        """Group 0 is none."""
        if member.group:
            self.groups[member.group].remove(member)
            if not self.groups[member.group]:
                del self.groups[member.group]
        if group:
            self.groups.setdefault(group, []).append(member)
        member.group = group


class Groups:
    """Says for each record who else is in the agent's group, for POCA, `auto` and self-play."""

    def __init__(self) -> None:
        self._scenes: dict[Source, _Scene] = defaultdict(_Scene)

    def clear(self, game: int) -> None:
        forget_game(self._scenes, game)

    def drop(self, source: Source, agents: list[int]) -> None:
        scene = self._scenes[source]
        for agent in agents:
            scene.move(scene.agents.pop(agent, _Member(0)), 0)

    def add(
        self, source: Source, serial: int, terminals: Steps | None, decisions: Steps | None
    ) -> list[GroupView]:
        """For each record of one report, numbered from `serial` with the terminal ones first.

        Episodes end before new ones begin, so a group that restarts has no hand in its own past.
        """
        scene, agents = self._scenes[source], self._scenes[source].agents
        ending, deciding = _rows(terminals), _rows(decisions)
        ended = []
        for number, (agent, reward, _, interrupted) in enumerate(ending, serial):
            ended.append(agents.pop(agent, _Member(number)))
            ended[-1].status = "interrupted" if interrupted else "terminated"
            _report(scene, ended[-1], number, reward)
        for number, (agent, reward, _, _) in enumerate(deciding, serial + len(ending)):
            if agent in agents:
                _report(scene, agents[agent], number, reward)
        group_views = [_at_the_end(scene, member, serial) for member in ended]

        for member in ended:
            scene.move(member, 0)
        for number, (agent, _, group, _) in enumerate(deciding, serial + len(ending)):
            member = agents.get(agent) or agents.setdefault(agent, _Member(number))
            if member.group != group:
                scene.move(member, group)
        for agent, *_ in deciding:
            member = agents[agent]
            serials = [each.serial for each in (member, *scene.mates(member))]
            group_views.append(GroupView(serials, False, member.mates_reward))
            member.mates_reward = 0.0
        return group_views


def _rows(steps: Steps | None) -> list[tuple[int, float, int, bool]]:
    columns = (steps.agent, steps.reward, steps.group, steps.interrupted) if steps else ()
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _report(scene: _Scene, member: _Member, serial: int, reward: float) -> None:
    member.serial = serial
    for mate in scene.mates(member) if reward else ():
        mate.mates_reward += reward


def _at_the_end(scene: _Scene, member: _Member, report: int) -> GroupView:
    """A member that terminates is credited with the future of the others.

    Those that have reported since then show that future in full. Otherwise only its own last
    observation can, so that is counted with theirs.
    """
    others = [mate.serial for mate in scene.mates(member) if mate.status != "terminated"]
    terminated = member.status == "terminated"
    own = [] if terminated and others and max(others) >= report else [member.serial]
    return GroupView(own + others, terminated and not others, member.mates_reward)
