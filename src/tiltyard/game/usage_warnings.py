"""Warnings about a Python game: unread parameters, discarded rewards, a missing heuristic."""

import logging
from collections import Counter
from typing import Literal

from tiltyard.core.errors import listing, nearest
from tiltyard.game.services import Parameters

log = logging.getLogger(__name__)

DiscardCause = Literal["no decision", "disabled", "empty group"]

_ADVICE: dict[DiscardCause, str] = {
    "no decision": "they come in episodes that end before the agent's first decision. Give "
    "rewards before end_episode, and end each episode only once.",
    "disabled": "they go to an agent that is disabled. Give rewards before disable, or give them "
    "to a group that still has a member.",
    "empty group": "they go to a group without members. An agent leaves its group when it is "
    "disabled, so reward the group before disabling the last one, and add them all again.",
}
_TOLERATED_REWARDS = 10
_TOLERATED_FRACTION = 0.4  # of episodes; in a game of turns some end before an agent's first turn
# How many steps a game gets to read a parameter.
_STEPS_IF_CLOSING = 10
_STEPS_WITH_EPISODES = 200
_STEPS_WITHOUT_EPISODES = 5000


class UsageWarnings:
    """Watches one Academy for common mistakes. Each warning is given once."""

    def __init__(self, parameters: Parameters) -> None:
        self.episodes = Counter[str]()  # that have ended, by behavior
        self._parameters = parameters
        self._sent: set[str] = set()  # the parameters from the trainer
        self._unread: set[str] = set()  # those that were neither read nor warned about
        self._discarded = Counter[tuple[str, DiscardCause]]()
        self._warned: set[tuple[str, str]] = set()  # behavior and cause

    def no_heuristic(self, behavior: str, label: str) -> None:
        if (behavior, "no heuristic") not in self._warned:
            self._warned.add((behavior, "no heuristic"))
            log.warning("%s has no trainer, model or heuristic. Its actions are zero.", label)

    def discard_rewards(self, behavior: str, cause: DiscardCause, count: int) -> None:
        """Count rewards that the trainer will never see, and warn once there are many."""
        key = behavior, cause
        self._discarded[key] += count
        tolerated = _TOLERATED_REWARDS
        if cause == "no decision":
            tolerated += int(_TOLERATED_FRACTION * self.episodes[behavior])
        if self._discarded[key] > tolerated and key not in self._warned:
            self._warned.add(key)
            log.warning("'%s' has rewards that are discarded: %s", behavior, _ADVICE[cause])

    def expect_parameter(self, name: str) -> None:
        """Note that the trainer has sent this parameter, so the game should read it."""
        if name not in self._sent:
            self._sent.add(name)
            self._unread.add(name)

    def check_parameters(self, steps: int, *, closing: bool = False) -> None:
        """Warn about the parameters that the game has not read in `steps` steps.

        Many are first read when an episode ends, so even a likely misspelling waits until then.
        """
        read = self._parameters._read
        self._unread -= read
        if not self._unread:
            return
        patience = _STEPS_WITH_EPISODES if self.episodes else _STEPS_WITHOUT_EPISODES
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
