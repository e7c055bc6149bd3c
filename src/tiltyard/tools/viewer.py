"""One game that is being watched: its pictures, and its agents' heuristics."""

import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.run import RunOptions
from tiltyard.core import user_code
from tiltyard.core.errors import GameError
from tiltyard.core.games import Games, LocalGame
from tiltyard.core.steps import Report
from tiltyard.envs import schemes, sources
from tiltyard.envs.foreign.base import ForeignGame
from tiltyard.envs.local import LocalGames
from tiltyard.envs.python import PythonGame
from tiltyard.game import Academy
from tiltyard.wire.channels import SideChannel

Picture = NDArray[np.uint8]  # [height, width, 3]

AT_NORMAL_SPEED = {  # the flags for a Unity player that someone watches
    "time_scale": 1,
    "capture_frame_rate": 0,
    "target_frame_rate": 60,
    "width": 1280,
    "height": 720,
    "no_graphics": False,
}
NOTHING_TO_SHOW = (
    "This game draws nothing. Let its `make` return an object with a method `draw()`, which gives "
    "an RGB array or a pygame Surface, or draws in a pygame window of its own."
)
_USUAL_RATE = 20  # steps a second
_SMALLEST_SIDE = 256  # pixels


class Viewer:
    """Opens one copy of a game for a person to watch.

    `on_step` is called for each step of the game, even those in which no agent decides.
    """

    def __init__(
        self,
        options: RunOptions,
        logs: Path,
        on_step: Callable[[], None] | None,
        side_channels: Sequence[SideChannel] = (),
    ) -> None:
        env = options.env_settings.model_copy(update={"num_envs": 1})
        scheme = schemes.parse(env.env_path)
        self._game: LocalGame | None = None
        self.games: Games
        if isinstance(scheme, schemes.PythonScheme):
            self._game = scheme.open_game(env, env.seed % 2**31, copy=0, render=bool(on_step))
            self.games = LocalGames(self._game, side_channels)
        else:
            options = options.model_copy(update={"env_settings": env})
            self.games = sources.open_games(options, None, logs, side_channels)
        self._on_step = on_step
        self._hooked = False
        self._camera: NDArray[Any] | None = None

    @property
    def is_unity(self) -> bool:
        return self._game is None

    @property
    def academy(self) -> Academy | None:
        """The Academy of a Python game, while it runs."""
        academy = self._game.driven.academy if isinstance(self._game, PythonGame) else None
        return academy if academy and academy.running else None

    @property
    def rate(self) -> float:
        """Steps a second."""
        metadata = getattr(self._foreign_env, "metadata", {})
        return float(metadata.get("render_fps") or _USUAL_RATE)

    @property
    def _foreign_env(self) -> Any:
        game = self._game.game if isinstance(self._game, PythonGame) else self._game
        return game.envs[0] if isinstance(game, ForeignGame) else None

    def see(self, reports: Sequence[Report]) -> None:
        """Keep the latest camera observation, and call `on_step` if the Academy does not."""
        for report in reports:
            obs = (column for steps in report.decisions.values() for column in steps.obs)
            cameras = (c[0] for c in obs if c.ndim == 4 and c.shape[1] in (1, 3))
            self._camera = next(cameras, self._camera)
            if self._on_step and not self._hooked and (report.decisions or report.terminals):
                if academy := self.academy:
                    self._hooked = True
                    academy.on_post_step(self._on_step)
                self._on_step()

    def picture(self, own_window: bool) -> Picture | None:
        """What the game draws, or else what its first camera sees."""
        with user_code.blaming():
            drawn = self._drawn()
        pygame = sys.modules.get("pygame")
        if pygame and drawn is None and own_window:
            drawn = pygame.display.get_surface()
        if pygame and isinstance(drawn, pygame.Surface):
            drawn = pygame.surfarray.array3d(drawn).swapaxes(0, 1)
        if drawn is None and self._camera is not None:
            drawn = self._camera.transpose(1, 2, 0)
        return None if drawn is None else _as_picture(np.asarray(drawn))

    def _drawn(self) -> Any:
        if hasattr(self._foreign_env, "render"):
            env = self._foreign_env
            if getattr(env, "render_mode", "rgb_array") != "rgb_array":  # its maker takes none
                env.unwrapped.render_mode = "rgb_array"
            return env.render()
        made = self._game.driven.made if isinstance(self._game, PythonGame) else None
        first: Any = made[0] if isinstance(made, list | tuple) and made else made
        return first.draw() if hasattr(first, "draw") else None


def _as_picture(pixels: NDArray[Any]) -> Picture:
    given = pixels.shape
    pixels = np.atleast_3d(pixels)
    if len(given) not in (2, 3) or not pixels.size or pixels.shape[2] not in (1, 3, 4):
        raise GameError(f"The game drew an array of shape {given}, and not (height, width, 3).")
    if pixels.dtype.kind == "f" and pixels.max() <= 1:
        pixels = 255 * pixels
    pixels = np.broadcast_to(pixels[..., :3], (*given[:2], 3)).clip(0, 255).astype(np.uint8)
    zoom = math.ceil(_SMALLEST_SIDE / max(given[:2]))
    return pixels.repeat(zoom, 0).repeat(zoom, 1)
