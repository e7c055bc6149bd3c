"""Train four built-in games, and write the README's animation of their best models.

python benchmarks/animation.py docs/trained.gif
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image, ImageDraw, ImageSequence

from tiltyard.games import CONFIGS

GAMES = {"food": 20, "maze": 10, "escape": 10, "ball": 20}  # with their steps a second
SECONDS, RATE, SIDE = 8, 20, 200


def film(game: str, folder: Path) -> list[Image.Image]:
    def tiltyard(*arguments: object) -> None:
        line = [sys.executable, "-m", "tiltyard", *map(str, arguments), "--env", game, "--seed=1"]
        subprocess.run(line, cwd=folder, check=True)

    tiltyard("train", CONFIGS[game], "--run-id", game)
    (model,), video = folder.glob(f"results/{game}/*-best.onnx"), folder / f"{game}.gif"
    tiltyard("play", model, "--video", video, "--seconds", SECONDS, "--fps", GAMES[game])
    with Image.open(video) as gif:  # which joins frames that are the same
        return [
            picture
            for frame in ImageSequence.Iterator(gif)
            for picture in [frame.convert("RGB").resize((SIDE, SIDE))]
            * round(frame.info["duration"] * RATE / 1000)
        ]


def side_by_side(pictures: tuple[Image.Image, ...]) -> Image.Image:
    sheet = Image.new("RGB", (SIDE * len(pictures), SIDE + 24), pictures[0].getpixel((0, 0)))
    for i, (name, picture) in enumerate(zip(GAMES, pictures, strict=True)):
        sheet.paste(picture, (SIDE * i, 0))
        ImageDraw.Draw(sheet).text((SIDE * (i + 0.5), SIDE + 9), name, anchor="mm", font_size=15)
    return sheet


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        films = list(pool.map(film, GAMES, [Path(scratch)] * len(GAMES)))
    sheets = [side_by_side(pictures) for pictures in zip(*films, strict=False)]
    palette = sheets[len(sheets) // 2].quantize(64, Image.Quantize.MAXCOVERAGE)
    first, *rest = (sheet.quantize(palette=palette, dither=Image.Dither.NONE) for sheet in sheets)
    first.save(sys.argv[1], save_all=True, append_images=rest, duration=1000 // RATE, loop=0)
