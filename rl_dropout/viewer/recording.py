"""Writing a scene to a GIF or an MP4, a frame at a time, with no display."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image

from rl_dropout.display import pygame
from rl_dropout.errors import UserError, import_extra
from rl_dropout.files import make_writable_folder, replacing
from rl_dropout.learning.types import Array
from rl_dropout.viewer.frame import Frame
from rl_dropout.viewer.layouts import SIZE
from rl_dropout.viewer.scene import Scene

FRAMES_PER_SECOND = 20
CLIPS, CLIP_FRAMES = 8, 24
REST_SECONDS = 3
_UNCHANGED = 255  # The transparent index of a GIF.

Writer = Callable[[bytes, float], object]  # Takes a frame's RGB bytes, and its seconds in a GIF.


def check_target(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UserError(f"Cannot record to {path}: its name must end in .gif or .mp4.")
    if path.exists():
        raise UserError(f"{path} already exists. Remove it, or record to another name.")
    if path.suffix.lower() == ".mp4":
        import_extra("imageio_ffmpeg", "video")
    make_writable_folder(path.parent)


def evenly(stride: int) -> Callable[[int], bool]:
    return lambda step: step % stride == 0


def in_clips(stride: int, total: int | None) -> Callable[[int], bool]:
    """Short clips from the start of a long run to its end, or if that is unknown, at doublings."""
    length = CLIP_FRAMES * stride
    if total is None:
        ends = [length * 2**doublings for doublings in range(1, 40)]
    elif total <= max(CLIPS * length, 2000):
        return evenly(stride)
    else:
        ends = np.geomspace(total / 50, total, CLIPS - 1).astype(int).tolist()
    filmed = {step for end in [length, *ends] for step in range(end, end - length, -stride)}
    return filmed.__contains__


def record(scene: Scene, path: Path, is_filmed: Callable[[int], bool]) -> int:
    """Returns the number of frames.

    A GIF rests on the last, which shows how things ended, and on the first if it has captions.
    """
    frame, frames = Frame(scene), 0
    has_captions = any(seat.caption for seat in scene.seats)
    with replacing(path) as file, (_gif if path.suffix.lower() == ".gif" else _mp4)(file) as write:
        while scene.advance():
            if is_filmed(scene.step):
                seconds = REST_SECONDS if has_captions and not frames else 1 / FRAMES_PER_SECOND
                write(pygame.image.tobytes(frame.draw(), "RGB"), seconds)
                frames += 1
        if scene.step:
            write(pygame.image.tobytes(frame.draw(), "RGB"), REST_SECONDS)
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
        yield lambda rgb, seconds: encoder.send(rgb)


@contextlib.contextmanager
def _gif(file: BinaryIO) -> Iterator[Writer]:
    """Pillow's own writer holds every frame to the end. This keeps one, and writes what moved."""
    previous = None

    def write(rgb: bytes, seconds: float) -> None:
        nonlocal previous
        colours = np.frombuffer(rgb, np.uint8).reshape(SIZE[1], SIZE[0], 3)
        if previous is None:
            file.writelines(GifImagePlugin.getheader(Image.new("P", SIZE), info={"loop": 0})[0])
        chunks = GifImagePlugin.getdata(
            _changes(~colours if previous is None else previous, colours),
            duration=round(1000 * seconds),
            transparency=_UNCHANGED,
            disposal=1,
            include_color_table=True,
        )
        file.writelines(chunks)
        chunks.clear()  # Pillow keeps this list on a class, until the next garbage collection.
        previous = colours

    yield write
    file.write(b";")


def _changes(before: Array, after: Array) -> Image.Image:
    """With a palette of their own, as an overlay's colours are not in the first frame."""
    differs = before != after
    is_changed = differs[..., 0] | differs[..., 1] | differs[..., 2]
    is_changed[0, 0] = True  # A palette needs at least one pixel.
    pixels = Image.fromarray(after[is_changed][None])
    changed = pixels.quantize(_UNCHANGED, Image.Quantize.MAXCOVERAGE)  # It keeps rare colours.
    indices = np.full(is_changed.shape, _UNCHANGED, np.uint8)
    indices[is_changed] = np.asarray(changed)[0]
    image = Image.fromarray(indices)
    image.putpalette(bytes(changed.getpalette() or []).ljust(3 * 256, b"\0"))
    return image
