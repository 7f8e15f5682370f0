"""The `curve`, `co2` and `solar` demos, and what all the commands share."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from PIL import Image

from rl_dropout.cli.demo import main
from rl_dropout.demos import co2, curve_window
from rl_dropout.demos.bands import Scale
from rl_dropout.demos.curve_model import CurveModel
from rl_dropout.display import pygame

SMALL = ["--width", "32", "--layers", "2", "--steps", "400", "--samples", "50"]


def run(folder, name, *flags):
    assert main([name, "--out", str(folder), *map(str, flags)]) == 0
    return json.loads((folder / f"{name}.json").read_text())


def test_curve_fits_a_file_in_its_own_units_and_keeps_its_text(tmp_path):
    x = np.linspace(1990, 2020, 30)
    path = tmp_path / "café [1].csv"
    names = ["année", r"cost $\oops{$"]
    np.savetxt(path, np.c_[x, 5e6 + 1000 * (x - 1990)], "%.2f", ",", header=",".join(names))
    numbers = run(tmp_path, "curve", "--headless", "--data", path, "--steps", 800)
    assert numbers["columns"] == names
    assert numbers["rmse"] < 2000
    fit = numbers["fit"]
    assert np.interp(2005, fit["x"], fit["mean"]) == pytest.approx(5_015_000, abs=2000)
    assert Image.open(tmp_path / "curve.png").size == (975, 570)


@pytest.mark.parametrize(("size", "expected"), [(1e-200, [-1, 1]), (1e99, [-1, 1]), (0, [0, 0])])
def test_values_of_any_size_are_standardised(size, expected):
    values = size * np.array([1.0, 3.0])
    assert Scale.fitted(values).to_network(values).ravel().tolist() == pytest.approx(expected)


def test_a_seed_repeats_a_run():
    def band(seed):
        model = CurveModel(None, seed)
        model.train(10)
        return model.band(np.zeros(1), 10)

    assert band(1) == band(1) != band(2)


def test_a_click_adds_a_point_under_the_cursor(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    position = (curve_window.WIDTH // 2, 0)
    click = pygame.event.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=position)
    wheel = pygame.event.Event(pygame.MOUSEBUTTONDOWN, button=4, pos=position)
    frames = iter([[click, wheel], [pygame.event.Event(pygame.QUIT)]])
    monkeypatch.setattr(pygame.event, "get", lambda: next(frames))
    model = CurveModel(None, 0)
    curve_window.show(model, None)
    assert model.points.x[20:] == pytest.approx([model.grid.mean()])
    assert model.points.y[20:] == pytest.approx([model.y_limits[1]])
    assert model.steps == curve_window.STEPS_PER_FRAME


def test_mauna_loa_is_split_in_time():
    seen, later, truth = co2.mauna_loa()
    assert 200 <= len(seen.x) <= 270
    assert seen.x.max() < 1980 < later.min()
    assert truth[-1] == pytest.approx(371, abs=1)


def test_far_from_the_data_relu_spreads_and_tanh_does_not(tmp_path):
    x = np.linspace(0, 1, 40)
    np.savetxt(tmp_path / "line.txt", np.c_[x, x + 0.02 * np.sin(99 * x)])
    numbers = run(tmp_path, "co2", "--data", tmp_path / "line.txt", *SMALL)
    growth = {n: numbers[n]["width_far"] / numbers[n]["width_near"] for n in ("relu", "tanh")}
    assert growth["relu"] > 2 > growth["tanh"]
    assert numbers["ordinary"]["width_far"] == 0
    assert numbers["relu"]["coverage_unseen"] is None


def test_the_gaussian_process_widens_in_a_gap_and_covers_it(tmp_path):
    x = np.linspace(-2, 2, 80)
    y = np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.03, 80)
    for name, rows in (("train", abs(x) > 0.6), ("test", abs(x) <= 0.6)):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["data"], file["label"] = x[rows, None], y[rows, None]
    process = run(tmp_path, "solar", "--data", tmp_path, *SMALL)["gaussian_process"]
    assert process["width_far"] > 2 * process["width_near"]
    assert process["coverage_unseen"] > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["curv"], "Did you mean 'curve'"),
        (["co2", "--widht", "3"], "Did you mean '--width'"),
        (["curve", "--steps", "0"], "--steps: '0' is not a whole number"),
        (["curve", "--decimal", "comma"], "Pass it as --data"),
        (["curve", "--out", ""], "A path is empty"),
        (["uci", "--data", "nowhere", "--learning-rate", "nan"], "--learning-rate"),
        *[([name, "--data", "nowhere"], "nowhere") for name in ("curve", "solar", "digits", "uci")],
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("out", "message"), [(".", "already exists"), ("curve.png", "Cannot write")]
)
def test_earlier_results_are_never_overwritten(tmp_path, capsys, out, message):
    (tmp_path / "curve.png").write_text("mine")
    assert main(["curve", "--headless", "--out", str(tmp_path / out)]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "curve.png").read_text() == "mine"


def test_help_loads_nothing_heavy():
    code = (
        "import atexit, sys; from rl_dropout.cli.demo import main;"
        "atexit.register(lambda: print({'torch', 'matplotlib'} & set(sys.modules)));"
        "main(['uci', '--help'])"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "--sets" in output
    assert output.endswith("set()\n")
