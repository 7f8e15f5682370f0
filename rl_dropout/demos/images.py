"""Labelled images, from MNIST's idx files, CIFAR-10's binary ones, or class folders."""

import gzip
import math
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rl_dropout.demos.downloads import Source, fetch
from rl_dropout.demos.pictures import ByClass, read_pictures
from rl_dropout.errors import UserError

CLASSES = 10
MNIST_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
MNIST = Source(
    name="mnist",
    url="https://ossci-datasets.s3.amazonaws.com/mnist/",
    files=[f"{name}.gz" for name in MNIST_FILES],
    sha256="b2d8f5bf39174ee5ffeefa97e42d673c35432b411bb5d1f74fbbeddae7f1690a",
    advice=f"Put {', '.join(MNIST_FILES)} (.gz or not) in a folder, and pass it as --data.",
)
CIFAR_TRAIN_FILES = [f"data_batch_{number}.bin" for number in range(1, 6)]
CIFAR_TEST_FILE = "test_batch.bin"
CIFAR_SHAPE = (3, 32, 32)
CIFAR_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
MAX_FILE_BYTES = 256 << 20


class Images(NamedTuple):
    pixels: Tensor  # Bytes: (images, channels, height, width).
    labels: Tensor


class ImageSet(NamedTuple):
    name: str
    classes: Sequence[str]  # The name of each label.
    training: Images
    test: Images


def load_images(folder: Path | None) -> ImageSet:
    """The images in `folder`, or else MNIST."""
    folder = folder or fetch(MNIST)
    # Where the CIFAR archive and torchvision put them, too.
    for place in (folder, folder / "cifar-10-batches-bin", folder / "MNIST/raw", folder / "raw"):
        if (place / CIFAR_TEST_FILE).exists():
            parts = _cifar(place, CIFAR_TRAIN_FILES), _cifar(place, [CIFAR_TEST_FILE])
            return ImageSet("CIFAR-10", CIFAR_CLASSES, *parts)
        if any(_spelling(place, name).exists() for name in MNIST_FILES):
            paths = [_spelling(place, name) for name in MNIST_FILES]
            return ImageSet("MNIST", list("0123456789"), _mnist(*paths[:2]), _mnist(*paths[2:]))
    training, test = read_pictures(folder) if folder.is_dir() else ({}, {})
    if not training:
        raise UserError(
            f"{folder} is not a folder of class folders (CLASS/*.jpg, or train/CLASS/*.jpg and "
            f"test/CLASS/*.jpg), of MNIST's files ({MNIST_FILES[0]}.gz and three more) or of "
            f"CIFAR-10's ({CIFAR_TEST_FILE} and five more, from cifar-10-binary.tar.gz). "
            "Pass such a folder, unpacked, as --data."
        )
    classes = list(training)
    name = folder.resolve().name
    return ImageSet(name, classes, _labelled(training, classes), _labelled(test, classes))


def _labelled(pictures: ByClass, classes: list[str]) -> Images:
    pixels = np.concatenate(list(pictures.values()))
    labels = [classes.index(name) for name, members in pictures.items() for _ in members]
    return Images(torch.tensor(pixels), torch.tensor(labels))


def _spelling(folder: Path, name: str) -> Path:
    """Browsers and archivers unpack and rename these files in several ways."""
    paths = [folder / spelt for spelt in (f"{name}.gz", name, name.replace("-idx", ".idx"))]
    return next((path for path in paths if path.is_file()), paths[0])


def _mnist(images: Path, labels: Path) -> Images:
    pixels, classes = _idx(images, (28, 28)), _idx(labels, ())
    if len(pixels) != len(classes):
        raise _damaged(labels, f"it has {len(classes)} labels for {len(pixels)} images")
    return Images(torch.tensor(pixels[:, None]), _labels(labels, classes))


def _idx(path: Path, item_shape: tuple[int, ...]) -> NDArray[np.uint8]:
    content, axes = _read(path), 1 + len(item_shape)
    start = 4 + 4 * axes
    count, left_over = divmod(len(content) - start, math.prod(item_shape))
    if count < 1 or left_over:
        raise _damaged(path, "its size is wrong")
    if content[:start] != struct.pack(f">{1 + axes}I", 0x800 + axes, count, *item_shape):
        raise _damaged(path, "its header does not fit its content")
    return np.frombuffer(content, np.uint8, offset=start).reshape(count, *item_shape)


def _cifar(folder: Path, names: list[str]) -> Images:
    pixels, labels = [], []
    for path in (folder / name for name in names):
        content, width = _read(path), 1 + math.prod(CIFAR_SHAPE)
        if not content or len(content) % width:
            raise _damaged(path, f"it is not made of {width}-byte records")
        records = np.frombuffer(content, np.uint8).reshape(-1, width)
        labels.append(_labels(path, records[:, 0]))
        pixels.append(torch.tensor(records[:, 1:]).reshape(-1, *CIFAR_SHAPE))
    return Images(torch.cat(pixels), torch.cat(labels))


def _labels(path: Path, labels: NDArray[np.uint8]) -> Tensor:
    if labels.max() >= CLASSES:
        raise _damaged(path, f"it has a label of {labels.max()}, and there are {CLASSES} classes")
    return torch.tensor(labels, dtype=torch.int64)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            content = (gzip.GzipFile(fileobj=file) if packed else file).read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise _damaged(path, getattr(error, "strerror", None) or str(error)) from error
    if len(content) > MAX_FILE_BYTES:
        raise _damaged(path, f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    return content


def _damaged(path: Path, reason: str) -> UserError:
    return UserError(f"Cannot read {path}: {reason}. Get a fresh copy of the file.")
