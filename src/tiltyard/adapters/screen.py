"""An adapter's `render_mode`: pictures of the game, or a window."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tiltyard.config.run import RunOptions
from tiltyard.core.errors import ConfigError, GameError, listing
from tiltyard.core.games import Games
from tiltyard.core.steps import Report
from tiltyard.envs import sources
from tiltyard.tools.viewer import NOTHING_TO_SHOW, Picture, Viewer
from tiltyard.tools.window import Window
from tiltyard.wire.channels import SideChannel

RENDER_MODES = ["human", "rgb_array"]
_NO_CAMERA = "A Unity player sends only what its agents' cameras see, and these have none."


class Screen:
    """Opens a game so that it can be shown. Without a mode it shows nothing."""

    def __init__(self, mode: str | None) -> None:
        if mode is not None and mode not in RENDER_MODES:
            raise ConfigError(f"render_mode takes {listing(RENDER_MODES)} or None, not {mode!r}.")
        self._mode = mode
        self._viewer: Viewer | None = None
        self._window: Window | None = None

    @property
    def metadata(self) -> dict[str, Any]:
        rate = {"render_fps": self._viewer.rate} if self._viewer else {}
        return {"render_modes": RENDER_MODES, **rate}

    def open_games(self, options: RunOptions, logs: Path, channels: Sequence[SideChannel]) -> Games:
        if not self._mode:
            return sources.open_games(options, None, logs, channels)
        self._viewer = Viewer(options, logs, self._on_step, channels)
        return self._viewer.games

    def see(self, reports: Sequence[Report]) -> None:
        if self._viewer:
            self._viewer.see(reports)

    def render(self) -> Picture | None:
        return self._picture() if self._mode == "rgb_array" else None

    def close(self) -> None:
        window, self._window = self._window, None
        if window:
            window.close()

    def _on_step(self) -> None:
        assert self._viewer
        if self._mode == "human" and not self._viewer.is_unity:  # Unity has a window of its own
            self._window = self._window or Window("Tiltyard")
            self._window.show(self._picture(), self._viewer.rate)

    def _picture(self) -> Picture:
        assert self._viewer
        picture = self._viewer.picture(own_window=not (self._window and self._window.is_ours))
        if picture is None:
            raise GameError(_NO_CAMERA if self._viewer.is_unity else NOTHING_TO_SHOW)
        return picture
