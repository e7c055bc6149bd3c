"""`tiltyard levels`: easy, medium and hard models, at chosen shares of the way to the best."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from tiltyard.checkpoints import checkpoint, exporting
from tiltyard.config.run import RunOptions
from tiltyard.core import names
from tiltyard.core.errors import ConfigError, GameError, listing
from tiltyard.core.games import Games
from tiltyard.envs import sources
from tiltyard.envs.turns import in_turns
from tiltyard.evaluation import comparison
from tiltyard.evaluation.episodes import Estimate, estimate, estimate_difference
from tiltyard.evaluation.model_ref import ModelRef
from tiltyard.nets.weakening import weakened

log = logging.getLogger(__name__)

_BISECTIONS, _REFINEMENTS = 4, 4


class Level(NamedTuple):
    """A model, and how it scored in episodes that had no part in choosing it."""

    name: str
    model: bytes
    returns: Estimate
    share: float


def best_checkpoint(path: Path, behavior: str | None) -> Path:
    """The checkpoint itself, or the best one in a run's folder."""
    path = path.expanduser()
    if path.suffix.lower() == ".onnx":
        raise ConfigError(f"Levels are made from a run's folder or a checkpoint, not from {path}.")
    if not path.is_dir():
        return path
    found = {each.parent.name: each for each in sorted(path.glob("*/*-best.safetensors"))}
    if not found:
        raise ConfigError(f"{path} has no best checkpoint. Give one of its checkpoints instead.")
    wanted = names.behavior_folder(path, behavior).name if behavior else None
    if wanted not in found and (wanted or len(found) > 1):
        raise ConfigError(f"{path} has the behaviors {listing(found)}. Give one as --behavior.")
    return found[wanted or next(iter(found))]


def levels(path: Path, shares: Mapping[str, float], options: RunOptions) -> Iterator[Level]:
    """`random` and `best` come first, without a model, and then a level for each of `shares`."""
    stored = checkpoint.read(path)
    weights, spec = exporting.weights_of(stored, options=options)
    has_opponents = bool(stored.settings and stored.settings.self_play)
    with (
        TemporaryDirectory(prefix="tiltyard-") as scratch,
        closing(sources.open_games(options, None, Path(scratch))) as games,
    ):
        model_at = partial(weakened, *weights, spec)
        strongest = model_at(1)
        judge = _Judge(games, path, strongest, options, Path(scratch), has_opponents)
        worst = judge.returns(model_at(0), rounds=2)
        best = judge.returns(strongest, rounds=2)
        gain = estimate_difference(best, worst)
        if not (gain.interval and gain.interval[0] > 0):
            raise GameError(
                f"{path} scores {fmean(best):.3f}, which is not clearly more than the "
                f"{fmean(worst):.3f} of random actions. So there are no levels between them."
            )
        yield Level("random", b"", estimate(worst), 0.0)
        yield Level("best", b"", estimate(best), 1.0)

        def share_of(returns: list[float]) -> float:
            return (fmean(returns) - fmean(worst)) / gain.mean

        search = SkillSearch(lambda skill: share_of(judge.returns(model_at(skill))))
        for name, share in shares.items():
            log.info("Looking for a model at %.0f%% of the way to the best.", 100 * share)
            model = model_at(search.skill_for(share))
            returns = judge.returns(model, rounds=2)
            yield Level(name, model, estimate(returns), share_of(returns))


class SkillSearch:
    """Finds where a noisy function that rises from (0, 0) to (1, 1) has a given value."""

    def __init__(self, measure: Callable[[float], float]) -> None:
        self._measure = measure
        self._points = [(0.0, 0.0), (1.0, 1.0)]

    def skill_for(self, share: float) -> float:
        for attempt in range(_BISECTIONS + _REFINEMENTS):
            low, high, between = self._bracket(share)
            skill = (low + high) / 2 if attempt < _BISECTIONS else between
            self._points.append((skill, self._measure(skill)))
        return self._bracket(share)[2]

    def _bracket(self, share: float) -> tuple[float, float, float]:
        """By a rising fit to all points: the skills on either side, and the likeliest between."""
        skills, shares = np.array(sorted(self._points)).T
        fitted = isotonic_regression(shares).x
        above = int(np.clip(np.searchsorted(fitted, share), 1, len(skills) - 1))
        pair = slice(above - 1, above + 1)
        low, high = skills[pair].tolist()
        return low, high, float(np.interp(share, fitted[pair], skills[pair]))


class _Judge:
    """Plays models of one behavior. With self-play, their opponent is the best model."""

    def __init__(
        self,
        games: Games,
        source: Path,
        best: bytes,
        options: RunOptions,
        scratch: Path,
        has_opponents: bool,
    ) -> None:
        self._games = in_turns(games)
        self._options = options
        self._files = [scratch / side / f"{source.parent.name}.onnx" for side in ("own", "other")]
        for file in self._files:
            file.parent.mkdir()
            file.write_bytes(best)
        playing = self._files if has_opponents else self._files[:1]
        self._models = [ModelRef(file, options, scratch, run=source) for file in playing]
        self._rollouts = 0

    def returns(self, model: bytes, rounds: int = 1) -> list[float]:
        assert self._options.evaluation
        self._files[0].write_bytes(model)
        self._rollouts += 1
        env = self._options.env_settings
        env = env.model_copy(update={"seed": (env.seed + self._rollouts) % 2**30})
        options = self._options.model_copy(update={"env_settings": env})
        episodes = rounds * self._options.evaluation.episodes
        return comparison.returns_of_first(self._games, self._models, options, episodes)
