"""What a behavior's training came to, in plain words, and what to try next."""

from typing import NamedTuple

from tiltyard.core.result import Verdict
from tiltyard.evaluation.verdict import Evidence, verdict
from tiltyard.games import GAMES
from tiltyard.training.context import Context
from tiltyard.training.trainer import Trainer

_REPLAY_STEPS, _ROLLOUTS = 5000, 5  # after which some learning should show

_HEADINGS = {
    "solved": "has solved the game",
    "still improving": "is still improving",
    "stuck": "is stuck",
    "unclear": "cannot be judged yet",
}


class Outcome(NamedTuple):
    verdict: Verdict
    lines: list[str]


def outcome(
    trainer: Trainer, best_score: float | None, played: float | None, context: Context
) -> Outcome | None:
    """None with self-play, where the return stays the same however good both sides become."""
    if trainer.elo is not None:
        return None
    settings, summaries = trainer.settings, trainer.summaries
    evidence = Evidence.of(summaries.curve, trainer.step)
    target = target_of(trainer, context)
    reached = None
    if context.curriculum.watches(trainer.name) and not context.curriculum.finished:
        reached = False
    elif target is not None:
        # The highest of many noisy scores is too high, so only a run that it stopped goes by it.
        mean = summaries.returns.latest()
        score = played if played is not None or not mean else mean.total
        if target == settings.stop_at_reward:
            score = best_score
        reached = score is not None and score >= target
    rollouts = _ROLLOUTS * settings.hyperparameters.buffer_size
    had_time = trainer.step >= (_REPLAY_STEPS if settings.traits.replay_buffer else rollouts)
    result = verdict(
        evidence,
        played=played,
        reached_target=reached,
        had_time=had_time,
        has_converged=settings.ends_by_itself and trainer.done,
        explores=settings.traits.self_tuning,
    )

    lines = [f"Verdict: '{trainer.name}' {_HEADINGS[result]}."]
    if evidence:
        lines.append(_figures(evidence))
    if played is not None:
        lines.append(f"Without exploration, the model earns {played:.3f}.")
    if not context.curriculum.finished:
        lines.append("The curriculum has not reached its last lesson.")
    elif target is not None:
        lines.append(f"The score to reach is {target:g}.")
    for label, text in summaries.game_stats.latest.lines().items():
        lines.append(f"{label.capitalize()}, lately: {text}.")
    if advice := _advice(result, evidence, trainer, has_target=target is not None):
        lines.append(advice)
    return Outcome(result, lines)


def target_of(trainer: Trainer, context: Context) -> float | None:
    """The mean return that solves the game, if it is known."""
    game = GAMES.get(context.options.env_settings.env_path or "")
    given = trainer.settings.stop_at_reward
    return game.solved if game and given is None else given


def _figures(evidence: Evidence) -> str:
    untrained = evidence.untrained
    first = f"{untrained.mean:.3f} without training, " if untrained.episodes else ""
    return (
        f"Its mean return was {first}{evidence.earlier.mean:.3f} in the middle third of the run, "
        f"and {evidence.recent.mean:.3f} in the last. Its best episodes earn {evidence.top:.3f}."
    )


def _advice(result: Verdict, evidence: Evidence | None, trainer: Trainer, has_target: bool) -> str:
    longer = "Continue it with --resume"
    if trainer.done:
        longer += f" --max-steps {2 * round(trainer.step, -2) or 1000}"
    if result == "solved":
        return "" if has_target else "Only the rewards show this. Watch it with `tiltyard play`."
    if result == "unclear" and evidence and evidence.has_skill:
        return f"Its model may be better than this. Measure it with `tiltyard eval`. {longer}."
    if result != "stuck" or not evidence:
        return f"{longer}."
    if evidence.is_idle or evidence.top == evidence.untrained.mean:
        return (
            "It does not find a reward. Give one for getting closer to the goal, begin with an "
            "easier lesson, or give it demonstrations."
        )
    if not evidence.has_skill:
        return (
            "It plays no better than at first. Check that its observations show all that it needs "
            "to know, and that its actions change the reward. If a script or a person can do "
            f"better with the same observations, it may need more steps. {longer}."
        )
    return (
        "It has learned a part of the game. Watch its poor episodes with `tiltyard play`, and look "
        f"for something that it cannot see, or a reward that pays for the wrong thing. {longer}."
    )
