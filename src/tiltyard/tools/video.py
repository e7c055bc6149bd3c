"""Writes pictures to a GIF or an MP4 file."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from tiltyard.core import files
from tiltyard.core.errors import ConfigError, require
from tiltyard.tools.viewer import Picture

log = logging.getLogger(__name__)

_MAX_GIF_PIXELS = 2**29  # in all frames together, which Pillow holds in memory
_MAX_GIF_FPS = 50  # viewers slow a faster GIF down


class Video:
    """A video that grows frame by frame. Its file appears only when `write` is called."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self._is_gif = path.suffix.lower() == ".gif"
        if path.suffix.lower() == ".mp4":
            require("imageio_ffmpeg", "view", "An MP4 file", "imageio-ffmpeg")
        elif not self._is_gif:
            raise ConfigError(
                f"The name {path} must end in .gif or .mp4, which decides the format."
            )
        self._path = path
        self._draft = scratch / "video.mp4"
        self._gif_frames: list[Image.Image] = []
        self._mp4_encoder: Any = None
        self._count = 0
        self.seconds = 0.0
        self.full = False  # only a GIF can be

    def add(self, picture: Picture, fps: float) -> None:
        """Adds a frame. The first call sets the size and the frame rate of the video."""
        image = Image.fromarray(picture)
        if not self._count:
            self._start(image, fps)
        image = image.resize(self._size)
        if not self._is_gif:
            self._mp4_encoder.send(image.tobytes())
        elif len(self._gif_frames) <= self.seconds * _MAX_GIF_FPS + 1e-6:
            self._gif_frames.append(image.quantize(method=Image.Quantize.FASTOCTREE))
            self.full = len(self._gif_frames) * image.width * image.height > _MAX_GIF_PIXELS
        self._count += 1
        self.seconds = self._count / self._fps

    def write(self) -> None:
        """Writes the file, unless the video has no frames."""
        if not self._count:
            return
        self.close()
        with files.replacing(self._path) as file:
            if self._is_gif:
                first, *rest = self._gif_frames
                duration = round(1000 / min(self._fps, _MAX_GIF_FPS), -1)  # in milliseconds
                first.save(
                    file, "GIF", append_images=rest, save_all=True, duration=duration, loop=0
                )
            else:
                file.write(self._draft.read_bytes())
        note = " A GIF can be no longer; an MP4 can." if self.full else ""
        log.info("Wrote %.1f s to %s.%s", self.seconds, self._path, note)

    def close(self) -> None:
        """Ends the MP4 encoder's process."""
        if self._mp4_encoder:
            with suppress(OSError):
                self._mp4_encoder.close()

    def _start(self, image: Image.Image, fps: float) -> None:
        self._fps = fps
        # H.264 needs an even width and height.
        self._size = (image.width + image.width % 2, image.height + image.height % 2)
        if not self._is_gif:
            from imageio_ffmpeg import write_frames

            self._mp4_encoder = write_frames(self._draft, self._size, fps=fps, macro_block_size=2)
            self._mp4_encoder.send(None)
