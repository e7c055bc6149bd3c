"""Pictures into a GIF or an MP4 file."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from tiltyard.core import files
from tiltyard.core.errors import ConfigError, require
from tiltyard.tools.viewer import Picture

_GIF_PIXELS = 2**29  # in all frames, which Pillow holds in memory
_GIF_RATE = 50  # viewers slow a faster one down


def check(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise ConfigError(f"The name {path} must end in .gif or .mp4, which decides the format.")
    if path.suffix.lower() == ".mp4":
        require("imageio_ffmpeg", "view", "An MP4 file", "imageio-ffmpeg")


class Video:
    def __init__(self, path: Path, rate: float, scratch: Path) -> None:
        self._path, self._rate, self._draft = path, rate, scratch / "video.mp4"
        self._is_gif = path.suffix.lower() == ".gif"
        self._frames: list[Image.Image] = []
        self._encoder: Any = None
        self._size: tuple[int, int] | None = None
        self._count = 0

    @property
    def seconds(self) -> float:
        return self._count / self._rate

    @property
    def full(self) -> bool:
        return bool(self._size and len(self._frames) * self._size[0] * self._size[1] > _GIF_PIXELS)

    def add(self, picture: Picture) -> None:
        image = Image.fromarray(picture)
        self._size = self._size or (image.width + image.width % 2, image.height + image.height % 2)
        image = image.resize(self._size)  # H.264 takes only even sides
        if not self._is_gif:
            self._encoder = self._encoder or self._start(self._size)
            self._encoder.send(image.tobytes())
        elif len(self._frames) <= self.seconds * _GIF_RATE + 1e-6:
            self._frames.append(image.quantize(method=Image.Quantize.FASTOCTREE))
        self._count += 1

    def write(self) -> None:
        if self._is_gif:
            data, (first, *rest) = io.BytesIO(), self._frames
            milliseconds = round(1000 / min(self._rate, _GIF_RATE), -1)
            first.save(
                data, "GIF", append_images=rest, save_all=True, duration=milliseconds, loop=0
            )
            files.write(self._path, data.getvalue())
        else:
            self.close()
            files.write(self._path, self._draft.read_bytes())

    def close(self) -> None:
        if self._encoder:
            with suppress(OSError):
                self._encoder.close()

    def _start(self, size: tuple[int, int]) -> Any:
        import imageio_ffmpeg

        encoder = imageio_ffmpeg.write_frames(self._draft, size, fps=self._rate, macro_block_size=2)
        encoder.send(None)
        return encoder
