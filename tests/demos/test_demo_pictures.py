"""Class folders of pictures, as people keep them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from rl_dropout.demos import digits, pictures
from rl_dropout.demos.images import load_images
from rl_dropout.errors import UserError

DATA = Path("pets")
# Black on the left and white on the right.
HALVES = Image.fromarray(np.repeat([[0, 255]] * 40, 30, axis=1).astype(np.uint8))


def write(*names, picture=HALVES, **options):
    for name in names:
        (DATA / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(DATA / name, **options)


def write_classes(folder, count, classes=("cat", "dog")):
    write(*(Path(folder, name, f"{index}.png") for name in classes for index in range(count)))


def on_its_side():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return {"picture": HALVES.rotate(90, expand=True), "exif": exif}


def ink_on_nothing():
    return Image.merge("LA", [HALVES.point(lambda _: 0), HALVES.point(lambda shade: 255 - shade)])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("large.JPG", {"picture": HALVES.resize((900, 1200)).convert("RGB")}),
        ("print.jpeg", {"picture": HALVES.convert("CMYK")}),
        ("phone.jpg", on_its_side()),
        ("clear.png", {"picture": ink_on_nothing()}),
        ("deep.tif", {"picture": Image.fromarray(np.asarray(HALVES).astype(np.uint16) * 9 + 999)}),
        ("float.tiff", {"picture": Image.fromarray(np.asarray(HALVES, np.float32) / 255)}),
        ("palette.gif", {}),
        ("two-tone.bmp", {"picture": HALVES.convert("1")}),
        ("small.webp", {}),
        ("no-suffix", {"format": "PNG"}),
    ],
)
def test_any_size_mode_and_format_gives_the_same_picture(name, options):
    write_classes("train", 1)
    write(f"test/dog/{name}", **options)
    test = load_images(DATA).test
    assert (test.pixels.shape, test.labels.tolist()) == ((1, 3, 32, 32), [1])
    assert test.pixels[..., :14].max() < 10
    assert test.pixels[..., 18:].min() > 245


@pytest.mark.parametrize(
    ("folders", "sizes"),
    [
        ({".": 10}, (16, 4)),
        ({"unpacked/twice": 10}, (16, 4)),
        ({"train": 10}, (16, 4)),
        ({"train": 3, "test": 1, "val": 2}, (6, 2)),
        ({"Training": 3, "Validation": 2}, (6, 4)),
        ({"seg_train/seg_train": 3, "seg_test/seg_test": 2}, (6, 4)),
        ({"unpacked/train": 3, "unpacked/test": 1, "__MACOSX/unpacked": 1}, (6, 2)),
    ],
)
def test_the_split_is_found_or_made(folders, sizes):
    for folder, count in folders.items():
        write_classes(folder, count)
    _, classes, training, test = load_images(DATA)
    assert (classes, (len(training.labels), len(test.labels))) == (["cat", "dog"], sizes)


@pytest.mark.parametrize("unlabelled", ["test/0.png", "test1/0.png", "test/test/0.png"])
def test_an_unlabelled_test_folder_is_left_out(unlabelled):
    write_classes("train", 5)
    write(unlabelled)
    _, classes, _, test = load_images(DATA)
    assert (classes, test.labels.tolist()) == (["cat", "dog"], [0, 1])


def test_a_class_may_be_called_train():
    write_classes(".", 2, ["bus", "train"])
    assert load_images(DATA).classes == ["bus", "train"]


def test_stray_files_are_skipped_and_counted(caplog):
    caplog.set_level("INFO")
    write_classes(".", 4)
    write("cat/trip/4.png", "dog/4.png")
    write("cover.png", "cat/._0.png", "cat/.ipynb_checkpoints/0.png", ".thumbnails/0.png")
    (DATA / "empty").mkdir()
    (DATA / "dog/notes.txt").write_text("Good dogs")
    (DATA / "cat/cut.png").write_bytes((DATA / "cat/0.png").read_bytes()[:60])
    _, classes, training, _ = load_images(DATA)
    assert (classes, training.labels.tolist()) == (["cat", "dog"], [0] * 4 + [1] * 4)
    assert "Skipping 2 of the files" in caplog.text
    assert "cut.png" in caplog.text


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["0.png", "1.png"], "not a folder of class folders"),
        (["train/0.png", "test/0.png"], "no class folders"),
        (["cat/0.png", "cat/1.png"], "one class only, 'cat'"),
        (["cat/0.png", "cat/1.png", "dog/0.png"], "dog has one picture"),
        (["train/cat/0.png", "train/dog/0.png", "test/cats/0.png"], "the class 'cats'"),
        ([f"{name}/0.png" for name in "abcde"], "over the limit"),
    ],
)
def test_a_folder_that_cannot_be_learnt_from_is_refused(monkeypatch, names, message):
    monkeypatch.setattr(pictures, "MAX_PICTURES", 4)
    write(*names)
    with pytest.raises(UserError, match=message):
        load_images(DATA)


def test_a_small_folder_gets_enough_epochs_to_be_learnt(monkeypatch):
    monkeypatch.setattr(digits, "LEAST_UPDATES", 12)
    monkeypatch.setattr(digits, "ROTATED_PASSES", 4)
    write("left/0.png", "left/1.png")
    write("right/0.png", "right/1.png", picture=HALVES.rotate(180))
    numbers = {}
    digits.run(
        lambda found, _: numbers.update(found),
        data=DATA,
        epochs=None,
        samples=4,
        seed=0,
        device="cpu",
    )
    assert (numbers["classes"], numbers["epochs"]) == (["left", "right"], 12)
    assert numbers["none"]["error"] == numbers["bayesian"]["mc_error"] == 0
