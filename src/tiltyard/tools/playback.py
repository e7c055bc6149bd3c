"""`tiltyard play`: a model plays in a window, or into a video."""

import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from tiltyard.config.parameters import samplers
from tiltyard.config.run import RunOptions
from tiltyard.core.errors import GameError
from tiltyard.core.games import GameQuit
from tiltyard.evaluation.model_ref import ModelRef, assign_role
from tiltyard.evaluation.rollout import EvalRollout
from tiltyard.tools.video import Video
from tiltyard.tools.viewer import NOTHING_TO_SHOW, Picture, Viewer
from tiltyard.tools.window import Window

log = logging.getLogger(__name__)

_VIDEO_SECONDS = 10.0
_DRIVER = "SDL_VIDEODRIVER"
_NO_LIMIT = 2**62
_NO_CAMERA = (
    "A Unity player sends only what its agents' cameras see, and these have none. Leave out "
    "--video, and record the player's own window with a screen recorder."
)


def play(
    model: Path, options: RunOptions, file: Path | None, seconds: float | None, fps: float | None
) -> None:
    """Shows the game in a window, or writes the video `file`, and logs the mean returns."""
    assert options.evaluation
    seconds = seconds or (_VIDEO_SECONDS if file else math.inf)
    seed = options.env_settings.seed
    endless = {"episodes": _NO_LIMIT, "max_episode_steps": _NO_LIMIT}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="tiltyard-")))
        video = None
        if file:
            video = stack.enter_context(closing(Video(file, scratch)))
            stack.enter_context(_without_windows())
        models = [ModelRef(model, options, scratch / "model")]
        display = stack.enter_context(closing(_Display(options, scratch, video, fps)))
        rollout = EvalRollout(
            display.viewer.games,
            samplers(options.final_parameters, seed),
            partial(assign_role, models=models),
            options.evaluation.model_copy(update=endless),
            seed,
        )
        with suppress(KeyboardInterrupt, GameQuit):
            while not display.is_over(seconds):
                display.viewer.see(rollout.step())
        if video:
            video.write()
    for (_, name), episodes in rollout.episodes.items():
        mean = fmean(episode.reward for episode in episodes)
        log.info(
            "%d episodes of '%s' ended, with a mean return of %.3f.", len(episodes), name, mean
        )


@contextmanager
def _without_windows() -> Iterator[None]:
    """For a game that opens a pygame window."""
    before = os.environ.get(_DRIVER)
    os.environ[_DRIVER] = "dummy"
    try:
        yield
    finally:
        del os.environ[_DRIVER]
        os.environ.update({_DRIVER: before} if before else {})


class _Display:
    """Opens the game, and sends the picture of each step to the video or to a window."""

    def __init__(
        self, options: RunOptions, logs: Path, video: Video | None, fps: float | None
    ) -> None:
        self.viewer = Viewer(options, logs, self._on_step)
        self._fps = fps
        self._video = video
        self._window: Window | None = None
        self._start_time = math.inf  # until the first step

    def is_over(self, seconds: float) -> bool:
        if self._video:
            return self._video.seconds >= seconds or self._video.full
        if self._window and self._window.closed:
            return True
        return time.monotonic() - self._start_time >= seconds

    def close(self) -> None:
        self.viewer.games.close()
        if self._window:
            self._window.close()

    def _on_step(self) -> None:
        self._start_time = min(self._start_time, time.monotonic())
        fps = self._fps or self.viewer.rate  # which is known once the game has been built
        if self._video:
            self._video.add(self._picture(), fps)
        elif not self.viewer.is_unity:  # Unity has its own window, and keeps its own time
            self._window = self._window or Window("Tiltyard")
            self._window.show(self._picture(), fps)

    def _picture(self) -> Picture:
        picture = self.viewer.picture(own_window=not (self._window and self._window.is_ours))
        if picture is None:
            raise GameError(_NO_CAMERA if self.viewer.is_unity else NOTHING_TO_SHOW)
        return picture
