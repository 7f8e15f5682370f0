"""Reading pictures that are kept in a folder for each class."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from rl_dropout.errors import UserError

SIDE = 32
MAX_PICTURES = 200_000
HELD_OUT_EVERY = 5
TRAINING_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")  # In order of preference.
HIDDEN = (".", "__MACOSX")
# By name, since Pillow would hand some others, such as EPS, to an outside program.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")

Picture = NDArray[np.uint8]  # (3, SIDE, SIDE)
ByClass = dict[str, list[Picture]]

log = logging.getLogger(__name__)


def read_pictures(folder: Path) -> tuple[ByClass, ByClass]:
    """The training and the test pictures. Both are empty if `folder` holds no class folders."""
    try:
        training_folder, test_folder = _find_split(folder)
        training = _read_classes(training_folder)
        test = _read_classes(test_folder) if test_folder else {}
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if not training:
        return {}, {}
    if len(training) == 1:
        raise UserError(
            f"{training_folder} has pictures of one class only, {next(iter(training))!r}. "
            "Give each of at least two classes its own folder."
        )
    if strangers := sorted(test.keys() - training.keys()):
        raise UserError(
            f"{test_folder} has the class {strangers[0]!r}, and {training_folder} has no pictures "
            "of it. Spell the class folders alike in both."
        )
    return (training, test) if test else _hold_out(training_folder, training)


def _find_split(folder: Path) -> tuple[Path, Path | None]:
    """The folder of the training classes, and that of the test classes if there is one."""
    folder = _unwrapped(folder)
    training, tests = _named(folder, TRAINING_NAMES), _named(folder, TEST_NAMES)
    # With no test folder beside it and no classes in it, "train" is a class like "bus".
    if not training or not (tests or _folders(training[0])):
        return folder, None
    if not _folders(training[0]):
        raise UserError(f"{training[0]} has no class folders. Sort its pictures into some.")
    # A competition's test folder has no labels, and so no class folders.
    labelled = (path for path in map(_unwrapped, tests) if _folders(path))
    return _unwrapped(training[0]), next(labelled, None)


def _unwrapped(folder: Path) -> Path:
    """Unpacking an archive often puts a folder of its own around the content."""
    inside = _folders(folder)
    is_wrapper = len(inside) == 1 and (inside[0].name == folder.name or _folders(inside[0]))
    return _unwrapped(inside[0]) if is_wrapper else folder


def _named(folder: Path, names: Sequence[str]) -> list[Path]:
    """The folders with one of these words in their name, such as Train or seg_train."""
    words = {path: re.findall("[a-z]+", path.name.lower()) for path in _folders(folder)}
    return [path for name in names for path in words if name in words[path]]


def _read_classes(folder: Path) -> ByClass:
    files = {path.name: _files(path) for path in _folders(folder)}
    if sum(map(len, files.values())) > MAX_PICTURES:
        raise UserError(f"{folder} is over the limit of {MAX_PICTURES:,} files. Pass a sample.")
    classes: ByClass = {}
    skipped = []
    for name, paths in files.items():
        for path in paths:
            try:
                picture = _read_picture(path)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
                skipped.append(path)
            else:
                classes.setdefault(name, []).append(picture)
    if skipped:
        log.info(
            "Skipping %d of the files in %s, such as %s: damaged, huge, or none of %s.",
            len(skipped),
            folder,
            skipped[0].relative_to(folder),
            ", ".join(FORMATS),
        )
    return classes


def _read_picture(path: Path) -> Picture:
    with Image.open(path, formats=FORMATS) as file:
        file.draft(None, (4 * SIDE, 4 * SIDE))  # A large JPEG then decodes many times faster.
        picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith(("I", "F")):
        # Converting would clip these deep greys at 255, and they have no agreed white.
        values = np.nan_to_num(np.asarray(picture, np.float64))
        shades = 255 * (values - values.min()) / (np.ptp(values) or 1)
        picture = Image.fromarray(shades.round().astype(np.uint8))
    small = picture.convert("RGBA").resize((SIDE, SIDE))
    on_white = Image.alpha_composite(Image.new("RGBA", small.size, "white"), small)
    return np.asarray(on_white.convert("RGB")).transpose(2, 0, 1)


def _hold_out(folder: Path, classes: ByClass) -> tuple[ByClass, ByClass]:
    training, test = {}, {}
    for name, pictures in classes.items():
        if len(pictures) < 2:
            raise UserError(
                f"{folder / name} has one picture. A class needs one to train on and one to test."
            )
        test[name] = pictures[::HELD_OUT_EVERY]
        training[name] = [p for index, p in enumerate(pictures) if index % HELD_OUT_EVERY]
    log.info("There is no labelled test folder, so one picture in %d is held out.", HELD_OUT_EVERY)
    return training, test


def _folders(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir())
    return [path for path in paths if path.is_dir() and not path.name.startswith(HIDDEN)]


def _files(folder: Path) -> list[Path]:
    """At any depth."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith(HIDDEN) for part in path.relative_to(folder).parts)
    ]
