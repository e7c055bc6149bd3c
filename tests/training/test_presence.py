"""When a team counts as gone."""

import pytest

from tiltyard.training.presence import Presence


@pytest.mark.parametrize(
    ("games", "present_for", "patience"),
    [(1, 5, 500), (2, 5, 1000), (1, 2000, 2000), (1, 9000, 5000)],
)
def test_patience_grows_with_the_run(games, present_for, patience):
    presence = Presence(games)
    for _ in range(present_for):
        presence.see(["stays", "leaves"])
    for _ in range(patience):
        presence.see(["stays"])
    assert not presence.has_left(["leaves"])
    presence.see(["stays"])
    assert presence.has_left(["leaves"])
    assert not presence.has_left(["leaves", "stays"])


def test_a_team_that_came_back_before_is_waited_for():
    presence = Presence(1)
    for exchange in range(1600):
        presence.see(["boss"] if exchange in (0, 400) else [])
    assert not presence.has_left(["boss"])
