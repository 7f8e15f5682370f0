"""Writing a scene to a GIF or an MP4, a frame at a time, with no display."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image

from rl_dropout.display import pygame
from rl_dropout.errors import UserError, import_extra
from rl_dropout.files import make_writable_folder, replacing
from rl_dropout.viewer.frame import SIZE, Frame
from rl_dropout.viewer.scene import Scene

FRAMES_PER_SECOND = 20
CLIPS, CLIP_FRAMES = 8, 24
_UNCHANGED = 255  # The transparent index of a GIF.

Writer = Callable[[bytes], object]  # Takes one frame's RGB bytes.


def check_target(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UserError(f"Cannot record to {path}: its name must end in .gif or .mp4.")
    if path.exists():
        raise UserError(f"{path} already exists. Remove it, or record to another name.")
    if path.suffix.lower() == ".mp4":
        import_extra("imageio_ffmpeg", "video")
    make_writable_folder(path.parent)


def filmed_steps(stride: int, total: int | None) -> Callable[[int], bool]:
    """Every `stride`th step; of a long run of `total` steps, short clips from start to end."""
    length = CLIP_FRAMES * stride
    if not total or total <= max(CLIPS * length, 2000):
        return lambda step: step % stride == 0
    ends = np.geomspace(total / 50, total, CLIPS - 1).astype(int).tolist()
    filmed = {step for end in [length, *ends] for step in range(end, end - length, -stride)}
    return filmed.__contains__


def record(scene: Scene, path: Path, is_filmed: Callable[[int], bool]) -> int:
    """Returns the number of frames."""
    frame, frames = Frame(scene), 0
    with replacing(path) as file, (_gif if path.suffix.lower() == ".gif" else _mp4)(file) as write:
        while scene.advance():
            if is_filmed(scene.step) or not frames:
                write(pygame.image.tobytes(frame.draw(), "RGB"))
                frames += 1
    return frames


@contextlib.contextmanager
def _mp4(file: BinaryIO) -> Iterator[Writer]:
    ffmpeg = import_extra("imageio_ffmpeg", "video")
    options = {"fps": FRAMES_PER_SECOND, "quality": 7, "output_params": ["-f", "mp4"]}
    with contextlib.closing(
        ffmpeg.write_frames(str(Path(file.name).resolve()), SIZE, **options)
    ) as encoder:
        encoder.send(None)
        yield encoder.send


@contextlib.contextmanager
def _gif(file: BinaryIO) -> Iterator[Writer]:
    """Pillow's own writer holds every frame to the end. This keeps one, and writes what moved."""
    palette, previous = None, np.full(SIZE[::-1], _UNCHANGED, np.uint8)

    def write(rgb: bytes) -> None:
        nonlocal palette, previous
        image = Image.frombytes("RGB", SIZE, rgb)
        if palette is None:
            palette = _palette_for(image)
            file.writelines(GifImagePlugin.getheader(palette.resize(SIZE), info={"loop": 0})[0])
        indices = np.asarray(image.quantize(palette=palette, dither=Image.Dither.NONE))
        changes = Image.fromarray(np.where(indices == previous, _UNCHANGED, indices))
        chunks = GifImagePlugin.getdata(
            changes, duration=1000 // FRAMES_PER_SECOND, transparency=_UNCHANGED, disposal=1
        )
        file.writelines(chunks)
        chunks.clear()  # Pillow keeps this list on a class, until the next garbage collection.
        previous = indices

    yield write
    file.write(b";")


def _palette_for(first: Image.Image) -> Image.Image:
    """The first frame's commonest colours, and a coarse cube for whatever appears later."""
    cube = list(itertools.product((0, 64, 128, 192, 255), repeat=3))
    counted = sorted(first.getcolors(first.width * first.height) or [], reverse=True)
    common = [colour for _, colour in counted[:50]]
    blended = first.quantize(_UNCHANGED - len(cube) - 50, Image.Quantize.MAXCOVERAGE).getpalette()
    palette = Image.new("P", (1, 1))
    palette.putpalette([*np.ravel([*common, *cube]).tolist(), *(blended or [])][: 3 * _UNCHANGED])
    return palette
