"""Groups with `auto`: whose future a dead member is credited with."""

import numpy as np
import pytest
from score_games import Model, score

import tiltyard
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Steps
from tiltyard.learn.agent_tracker import NO_ROW, AgentTracker, Choices
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.learn.buffers.survivors import Survivors

from support import small_auto
from support.games import Raid, raids

SPEC = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1))


def links(reports, capacity, flush_each):
    """A report has the tags that end and those that decide. Tag 21 is record 1 of agent 2."""
    tracker, buffer = AgentTracker(SPEC.actions, groups=True), ReplayBuffer(SPEC, capacity)
    buffer.survivors = Survivors()

    def steps(tags):
        column = np.float32(tags)[:, None]
        plain = Steps.plain(
            SPEC, np.array(tags) // 10, (column,), 0 * column[:, 0], column[:, 0] < 0
        )
        return plain._replace(group=np.ones(len(tags), np.int32))

    for number, (ending, deciding) in enumerate(reports, 1):
        choices = Choices(*np.zeros((2, len(deciding), 1), "f"), np.zeros((len(deciding), 0), "f"))
        decided = (steps(deciding), choices) if deciding else None
        tracker.add((0, "A"), steps(ending) if ending else None, decided)
        if flush_each or number == len(reports):
            buffer.add(tracker.flush())
    tags, after = buffer.filled.obs[0][:, 0], buffer.filled.next
    return dict(zip(tags[after != NO_ROW], tags[after[after != NO_ROW]], strict=True))


@pytest.mark.parametrize("flush_each", [False, True])
@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ([([], [10, 20]), ([11], [21])], {10: 21, 20: 21}),
        ([([], [10, 20]), ([11], [])], {}),
        ([([], [10, 20]), ([11], []), ([], [21])], {10: 21, 20: 21}),
        ([([], [10, 20]), ([11, 21], [])], {10: 11, 20: 21}),
        ([([], [10, 20]), ([11], []), ([21], [])], {10: 21, 20: 21}),
        ([([], [10, 20, 30]), ([11], []), ([21], []), ([], [31])], {10: 31, 20: 31, 30: 31}),
    ],
    ids=["same report", "no survivor yet", "later report", "all at once", "last", "two deaths"],
)
def test_the_last_decision_of_a_dead_member_leads_to_a_survivor(reports, expected, flush_each):
    assert links(reports, 100, flush_each) == expected


def test_a_dead_member_that_has_left_the_ring_links_nothing():
    others = [([], [30 + i]) for i in range(8)]
    found = links([([], [10, 20]), ([11], []), *others, ([], [21])], 8, flush_each=True)
    assert found == {30 + i: 31 + i for i in range(1, 7)}


class LateRaid(Raid):
    """Its agents have no group in their first episodes."""

    episodes = 0

    def begin(self):
        super().begin()
        self.episodes += 1
        for raider in self.raiders if self.episodes < 4 else ():
            self.group.remove(raider)

    def step(self):
        if self.episodes >= 4:
            return super().step()
        for raider in self.raiders[:2]:
            raider.end_episode()
        return self.begin()


@pytest.mark.lengthy
@pytest.mark.learning
def test_the_scout_learns_from_a_reward_that_comes_after_its_death(monkeypatch):
    def learned():
        def game(academy):
            return [LateRaid(academy) for _ in range(8)]

        return score(
            raids, Model(tiltyard.train(small_auto(3000), env=game, seed=1, force=True).model)
        )

    assert learned() > 0.55
    monkeypatch.setattr(Survivors, "link", lambda *given: None)
    assert learned() < 0.1
