import gzip
import json
import struct

import numpy as np
import pytest

from rl_dropout.cli.demo import main
from rl_dropout.demos import images
from rl_dropout.errors import UserError


def bars(count, channels, side):
    """Class 0 is a horizontal bar, and class 1 a vertical one."""
    labels = np.arange(count, dtype=np.uint8) % 2
    pixels = np.zeros((count, channels, side, side), np.uint8)
    middle = slice(side // 2 - 2, side // 2 + 2)
    pixels[labels == 0, 0, middle, 4:-4] = pixels[labels == 1, 0, 4:-4, middle] = 255
    return pixels, labels


def write_mnist(folder):
    pixels, labels = bars(32, 1, 28)
    for name, array in zip(images.MNIST_FILES, [pixels[:, 0], labels] * 2, strict=True):
        header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
        if name.startswith("train"):
            (folder / f"{name}.gz").write_bytes(gzip.compress(header + array.tobytes()))
        else:
            (folder / name).write_bytes(header + array.tobytes())


def write_cifar(folder):
    pixels, labels = bars(6, 3, 32)
    for name in (*images.CIFAR_TRAIN_FILES, images.CIFAR_TEST_FILE):
        np.column_stack([labels, pixels.reshape(6, -1)]).tofile(folder / name)


@pytest.mark.parametrize(("write", "name"), [(write_mnist, "MNIST"), (write_cifar, "CIFAR-10")])
def test_a_turned_bar_changes_class_and_is_doubted_on_the_way(tmp_path, write, name):
    write(tmp_path)
    assert main(["digits", "--data", str(tmp_path), "--out", str(tmp_path), "--epochs", "12"]) == 0
    numbers = json.loads((tmp_path / "digits.json").read_text())
    assert (numbers["data"], numbers["none"]["error"]) == (name, 0)
    for result in (numbers["ordinary"], numbers["bayesian"]):
        assert result["weight_scaling_error"] == result["mc_error"] == 0
        assert result["rotated_class"][::6] == [1, 0]
        assert result["rotated_entropy"][3] > result["rotated_entropy"][0]


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (write_mnist, "train-images-idx3-ubyte.gz"),
        (write_mnist, "t10k-images-idx3-ubyte"),
        (write_mnist, "t10k-labels-idx1-ubyte"),
        (write_cifar, "data_batch_3.bin"),
    ],
)
def test_a_file_cut_short_is_named(tmp_path, write, name):
    write(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    with pytest.raises(UserError, match=name):
        images.load_images(tmp_path)
