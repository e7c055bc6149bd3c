"""Warnings of parameters that a game never reads, and of rewards that reach nobody."""

import logging
from collections import Counter
from typing import Literal

from tiltyard.core.errors import listing, nearest
from tiltyard.game.services import Parameters

log = logging.getLogger(__name__)

Loss = Literal["undecided", "disabled", "empty group"]

_LOSSES: dict[Loss, str] = {
    "undecided": "they come in episodes that end before the agent's first decision. Give rewards "
    "before end_episode, and end each episode only once.",
    "disabled": "they go to an agent that is disabled. Give rewards before disable, or give them "
    "to a group that still has a member.",
    "empty group": "they go to a group without members. An agent leaves its group when it is "
    "disabled, so reward the group before disabling the last one, and add them all again.",
}
_OCCASIONAL_LOSSES = 10
_OCCASIONAL_SHARE = 0.4  # of episodes; in a game of turns some end before an agent's first turn
# The steps that a game gets to read a parameter: if it closes, if episodes end, and in any case.
_STEPS_IF_CLOSING, _STEPS_WITH_EPISODES, _STEPS_WITHOUT = 10, 200, 5000


class Unused:
    """Of one Academy. Each warning is given once."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.episodes = Counter[str]()  # that have ended, by behavior
        self._sent: set[str] = set()  # parameters from the trainer
        self._unread: set[str] = set()  # those that have not been named either
        self._losses = Counter[tuple[str, Loss]]()
        self._said: set[tuple[str, Loss]] = set()

    def lose_rewards(self, behavior: str, loss: Loss, count: int = 1) -> None:
        key = behavior, loss
        self._losses[key] += count
        occasional = _OCCASIONAL_LOSSES
        if loss == "undecided":
            occasional += int(_OCCASIONAL_SHARE * self.episodes[behavior])
        if self._losses[key] > occasional and key not in self._said:
            self._said.add(key)
            log.warning("'%s' has rewards that are discarded: %s", behavior, _LOSSES[loss])

    def expect_parameter(self, name: str) -> None:
        if name not in self._sent:
            self._sent.add(name)
            self._unread.add(name)

    def check_parameters(self, steps: int, *, closing: bool = False) -> None:
        """Many are first read when an episode ends. What looks misspelt is named from then on."""
        read = self._parameters._read
        self._unread -= read
        if not self._unread:
            return
        patience = _STEPS_WITH_EPISODES if self.episodes else _STEPS_WITHOUT
        overdue = steps >= (_STEPS_IF_CLOSING if closing else patience)
        if not (overdue or self.episodes):
            return
        for name in sorted(self._unread):
            misspelt = nearest(name, read - self._sent, cutoff=0.8)
            if misspelt or overdue:
                self._unread.remove(name)
                match = misspelt or nearest(name, read)
                hint = f"Did you mean '{match}'?" if match else f"It reads {listing(sorted(read))}."
                log.warning(
                    "The game has never read the environment parameter '%s', so it has had no "
                    "effect. %s",
                    name,
                    hint,
                )
