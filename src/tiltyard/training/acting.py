"""From reports to actions. A trainer does this for its own games, and a worker for those on Ray."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from tiltyard.core.steps import Actions, Floats, Report, Source, Steps
from tiltyard.learn.agent_tracker import Choices
from tiltyard.learn.divergence import act_around_faults
from tiltyard.learn.exploration import EzGreedy
from tiltyard.learn.non_finite import all_finite
from tiltyard.learn.policy import Decision, Policy
from tiltyard.learn.recurrent_states import Parts, RecurrentStates


class Played(NamedTuple):
    """A report that has been answered."""

    report: Report
    choices: dict[str, Choices]  # for each of its decisions


class ActionSelector:
    """Runs a policy for one behavior, with each agent's recurrent state and held action."""

    def __init__(self, name: str, memory_size: int, entropies: list[Floats]) -> None:
        self._name = name
        self.recurrent_states = RecurrentStates(memory_size)
        self.ez_greedy: EzGreedy | None = None
        self.own: Policy | None = None  # the one that learns, and not an opponent's
        self.entropies = entropies  # of its own policy's decisions

    def act(self, policy: Policy, parts: Parts, step: int) -> Decision:
        steps = Steps.join([steps for _, steps in parts])
        memory = self.recurrent_states.get(parts)
        decision = policy.act(steps, memory)
        if not all_finite(decision.choices.log_prob):
            decision = act_around_faults(self._name, policy, steps, memory, decision)
        self.recurrent_states.set(parts, decision.memory)
        if self.ez_greedy:
            decision = self.ez_greedy.apply(parts, steps.action_mask, decision, step)
        if policy is self.own:
            self.entropies.append(decision.entropy)
        return decision

    def reset_game(self, game: int) -> None:
        self.recurrent_states.clear(game)
        if self.ez_greedy:
            self.ez_greedy.clear(game)


class Behavior(Protocol):
    """What acting needs of a `Trainer`."""

    @property
    def selector(self) -> ActionSelector: ...

    @property
    def step(self) -> int: ...

    def policy_for(self, key: str) -> Policy: ...


def decide(
    reports: Sequence[Report], behaviors: Mapping[str, Behavior]
) -> tuple[dict[int, dict[str, Actions]], list[Played]]:
    """One forward pass for each policy, over reports of different games. `behaviors` is by key."""
    waiting: dict[tuple[Behavior, Policy], list[tuple[Source, Steps]]] = defaultdict(list)
    ended = []
    for report in reports:
        if report.after_reset:
            for behavior in behaviors.values():
                behavior.selector.reset_game(report.game)
        for key, steps in report.terminals.items():
            selector = behaviors[key].selector
            selector.recurrent_states.end_episodes((report.game, key), steps)
            if selector.ez_greedy:
                ended.append((selector.ez_greedy, (report.game, key), steps))
        for key, steps in report.decisions.items():
            behavior = behaviors[key]
            waiting[behavior, behavior.policy_for(key)].append(((report.game, key), steps))
    answers: dict[int, dict[str, Actions]] = {report.game: {} for report in reports}
    played = {report.game: Played(report, {}) for report in reports}
    for (behavior, policy), parts in waiting.items():
        decision = behavior.selector.act(policy, parts, behavior.step)
        continuous, discrete = decision.for_game
        action, log_prob, memory = decision.choices
        start = 0
        for (game, key), steps in parts:
            rows = slice(start, start + len(steps.agent))
            start = rows.stop
            answers[game][key] = Actions(continuous[rows], discrete[rows])
            played[game].choices[key] = Choices(action[rows], log_prob[rows], memory[rows])
    for ez_greedy, source, steps in ended:
        ez_greedy.end_episodes(source, steps)
    return answers, list(played.values())
