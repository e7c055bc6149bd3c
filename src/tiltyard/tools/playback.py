"""`tiltyard play`: a model plays in a window, or into a video."""

import logging
import math
import os
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tiltyard.config.run import RunOptions
from tiltyard.core.errors import GameError
from tiltyard.core.games import GameQuit
from tiltyard.evaluation.model_ref import ModelRef, cast
from tiltyard.evaluation.rollout import EvalRollout
from tiltyard.tools import video, window
from tiltyard.tools.viewer import NOTHING_TO_SHOW, Picture, Stage
from tiltyard.training.curriculum import samplers

log = logging.getLogger(__name__)

VIDEO_SECONDS = 10.0
_NO_LIMIT = 2**62
_NO_CAMERA = (
    "A Unity player sends only what its agents' cameras see, and these have none. Leave out "
    "--video, and record the player's own window with a screen recorder."
)


def play(
    model: Path, options: RunOptions, file: Path | None, seconds: float | None, rate: float | None
) -> None:
    assert options.evaluation
    if file:
        video.check(file)
        os.environ["SDL_VIDEODRIVER"] = "dummy"  # for a game that opens a pygame window
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="tiltyard-")))
        model_ref, seed = ModelRef(model, options, scratch / "model"), options.env_settings.seed
        show = stack.enter_context(closing(_Show(options, scratch, file, rate)))
        parameters = samplers(options.final_parameters, seed)
        rules = options.evaluation.model_copy(
            update={"episodes": _NO_LIMIT, "max_episode_steps": _NO_LIMIT}
        )
        match = EvalRollout(
            show.stage.games, parameters, partial(cast, [model_ref], 0), rules, seed
        )
        limit = seconds or (VIDEO_SECONDS if file else math.inf)
        with suppress(KeyboardInterrupt, GameQuit):
            while not show.is_over(limit):
                show.stage.see(match.step())
        show.finish()
    for (_, name), episodes in match.episodes.items():
        mean = sum(episode.reward for episode in episodes) / len(episodes)
        log.info(
            "%d episodes of '%s' ended, with a mean return of %.3f.", len(episodes), name, mean
        )


class _Show:
    def __init__(
        self, options: RunOptions, scratch: Path, file: Path | None, rate: float | None
    ) -> None:
        self.stage, self._file = Stage(options, scratch, self._on_step), file
        self._rate, self._began = rate or self.stage.rate, math.inf
        self._video = video.Video(file, self._rate, scratch) if file else None
        self._window: window.Window | None = None

    def is_over(self, limit: float) -> bool:
        if self._video:
            return self._video.seconds >= limit or self._video.full
        return time.monotonic() - self._began >= limit or bool(self._window and self._window.closed)

    def finish(self) -> None:
        if self._video and self._video.seconds:
            self._video.write()
            limit = " A GIF can be no longer; an MP4 can." * self._video.full
            log.info("Wrote %.1f s to %s.%s", self._video.seconds, self._file, limit)

    def close(self) -> None:
        for part in filter(None, [self.stage.games, self._video, self._window]):
            part.close()

    def _on_step(self) -> None:
        self._began = min(self._began, time.monotonic())
        if self._video:
            self._video.add(self._picture())
        elif not self.stage.is_unity:  # which has a window, and keeps its own time
            self._window = self._window or window.Window("Tiltyard")
            self._window.show(self._picture(), self._rate)

    def _picture(self) -> Picture:
        picture = self.stage.picture(own_window=not (self._window and self._window.is_ours))
        if picture is None:
            raise GameError(_NO_CAMERA if self.stage.is_unity else NOTHING_TO_SHOW)
        return picture
