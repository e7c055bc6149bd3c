"""A window that shows pictures at a steady rate, and knows which keys are down."""

import os
import time

from tiltyard.core.errors import GameError, require
from tiltyard.tools.viewer import Picture

_SIDE = 512  # pixels; smaller pictures are enlarged
_LINE_HEIGHT = 24  # pixels


class Window:
    """A pygame window. If the game has already opened one, that one is used."""

    def __init__(self, title: str) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        require("pygame", "view", "A window", "pygame-ce")
        import pygame

        self._pygame = pygame
        self._title = title
        self._frame_time = time.monotonic()  # when the latest frame was due to end
        self._held_keys: set[str] = set()
        self._new_keys: set[str] = set()  # pressed since the last call of `keys`
        self.any_key_pressed = False
        self.is_ours = False  # and not the game's
        self.closed = False
        try:
            pygame.display.init()
            has_screen = pygame.display.get_driver() not in ("offscreen", "dummy")
        except pygame.error:
            has_screen = False
        if not has_screen and "SDL_VIDEODRIVER" not in os.environ:
            raise GameError("There is no screen for a window. `tiltyard play --video` needs none.")

    def has_key(self, name: str) -> bool:
        """Whether pygame has a key of this name."""
        try:
            return self._pygame.key.name(self._pygame.key.key_code(name)) == name
        except ValueError:
            return False

    def keys(self, with_held: bool) -> set[str]:
        """The keys pressed since the last call, however briefly, and perhaps those still held."""
        keys = self._new_keys
        self._new_keys = set()
        return keys | self._held_keys if with_held else keys

    def show(self, picture: Picture | None, fps: float | None, text: str = "") -> None:
        """Shows the picture, or else the text. Then waits for the next frame and reads the keys."""
        pygame = self._pygame
        screen = pygame.display.get_surface()
        if not screen:
            height, width = (_SIDE, _SIDE) if picture is None else picture.shape[:2]
            zoom = max(_SIDE // max(height, width), 1)
            screen = pygame.display.set_mode((zoom * width, zoom * height))
            pygame.display.set_caption(self._title)
            self.is_ours = True
        if picture is not None:
            surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
            screen.blit(pygame.transform.scale(surface, screen.get_size()), (0, 0))
        else:
            pygame.font.init()
            font = pygame.font.Font(None, _LINE_HEIGHT)
            screen.fill("black")
            for row, line in enumerate(text.splitlines(), 1):
                screen.blit(font.render(line, True, "white"), (_LINE_HEIGHT, _LINE_HEIGHT * row))
        pygame.display.flip()
        now = time.monotonic()
        self._frame_time = max(self._frame_time + 1 / fps, now) if fps else now
        time.sleep(self._frame_time - now)
        self._read_events()

    def close(self) -> None:
        self._pygame.display.quit()

    def _read_events(self) -> None:
        pygame = self._pygame
        for event in pygame.event.get():
            if event.type == pygame.KEYDOWN:
                name = pygame.key.name(event.key)
                self._held_keys.add(name)
                self._new_keys.add(name)
                self.any_key_pressed = True
            elif event.type == pygame.KEYUP:
                self._held_keys.discard(pygame.key.name(event.key))
            self.closed |= event.type == pygame.QUIT or "escape" in self._new_keys
