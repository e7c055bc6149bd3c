"""A window that shows pictures at a steady rate, and knows which keys are down."""

import os
import sys
import time

from tiltyard.core.errors import GameError, require
from tiltyard.tools.viewer import Picture

_SIDE, _TEXT = 512, 24  # pixels


def game_has_one() -> bool:
    pygame = sys.modules.get("pygame")
    return bool(pygame and pygame.display.get_surface())


class Window:
    """If the game has opened one with pygame, that is used."""

    def __init__(self, title: str) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        require("pygame", "view", "A window", "pygame-ce")
        import pygame

        self._pygame, self._title, self._due = pygame, title, time.monotonic()
        self.closed = self.is_ours = self.touched = False
        self._held, self._struck = set[str](), set[str]()
        try:
            pygame.display.init()
            unseen = pygame.display.get_driver() in ("offscreen", "dummy")
        except pygame.error:
            unseen = True
        if unseen and "SDL_VIDEODRIVER" not in os.environ:
            raise GameError("There is no screen for a window. `tiltyard play --video` needs none.")

    def knows(self, key: str) -> bool:
        try:
            return self._pygame.key.name(self._pygame.key.key_code(key)) == key
        except ValueError:
            return False

    def keys(self, with_held: bool = True) -> set[str]:
        """Those struck since the last call, however briefly."""
        struck, self._struck = self._struck, set()
        return struck | self._held if with_held else struck

    def show(self, picture: Picture | None, rate: float | None, text: str = "") -> None:
        """Without a picture it shows the text."""
        pygame = self._pygame
        if not game_has_one():
            height, width = picture.shape[:2] if picture is not None else (_SIDE, _SIDE)
            zoom, self.is_ours = max(_SIDE // max(height, width), 1), True
            pygame.display.set_mode((zoom * width, zoom * height))
            pygame.display.set_caption(self._title)
        screen = pygame.display.get_surface()
        assert screen
        if picture is not None:
            surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
            screen.blit(pygame.transform.scale(surface, screen.get_size()), (0, 0))
        else:
            pygame.font.init()
            font = pygame.font.Font(None, _TEXT)
            screen.fill("black")
            for row, line in enumerate(text.splitlines(), 1):
                screen.blit(font.render(line, True, "white"), (_TEXT, _TEXT * row))
        pygame.display.flip()
        self._due = max(self._due + 1 / rate, time.monotonic()) if rate else time.monotonic()
        time.sleep(max(self._due - time.monotonic(), 0))
        self._listen()

    def close(self) -> None:
        self._pygame.display.quit()

    def _listen(self) -> None:
        pygame = self._pygame
        for event in pygame.event.get():
            if event.type == pygame.KEYDOWN:
                self._held.add(name := pygame.key.name(event.key))
                self._struck.add(name)
                self.touched = True
            elif event.type == pygame.KEYUP:
                self._held.discard(pygame.key.name(event.key))
            self.closed |= event.type == pygame.QUIT or "escape" in self._struck
