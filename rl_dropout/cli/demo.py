"""`dropout-demo`: supervised examples of dropout as model uncertainty."""

import argparse
import contextlib
import importlib
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rl_dropout.cli.command import Parser, command
from rl_dropout.errors import UserError, unknown
from rl_dropout.files import expanded

DEMOS = {
    "curve": "Fit a curve live, where a click adds a point, or fit your own two columns.",
    "co2": "Extrapolate the Mauna Loa CO2 record, beside a Gaussian process.",
    "solar": "Fill gaps in a solar irradiance record, beside a Gaussian process.",
    "digits": "Train LeNet with and without dropout, on MNIST, CIFAR-10 or your own pictures.",
    "uci": "Run the UCI regression benchmark, beside the published figures.",
}
DATA = {
    "curve": "a text file of x and y columns (default: 20 points of x sin x)",
    "co2": "a text file of x and y columns (default: the record in statsmodels)",
    "solar": "a folder with train.h5 and test.h5 (default: download them)",
    "digits": "class folders of pictures, or MNIST's or CIFAR-10's files (default: download MNIST)",
    "uci": "UCI_Datasets, one set's folder, or YearPredictionMSD.txt (default: download)",
}


@command
def main(arguments: Sequence[str] | None = None) -> None:
    name, *flags = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        print(_overview())
        return
    if name not in DEMOS:
        raise unknown("demo", name, DEMOS)
    settings = vars(_parser(name).parse(flags))
    for flag in ("out", "data"):
        if settings[flag] is not None:
            settings[flag] = expanded(settings[flag])
    if not settings["data"] and (settings.get("columns") or settings.get("decimal")):
        raise UserError("--columns and --decimal describe a file. Pass it as --data.")
    folder = settings.pop("out") or Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")

    from rl_dropout.demos.output import results  # Late, so that --help is instant.

    if settings.get("device", "cpu") != "cpu":
        from rl_dropout.learning.devices import require_device

        require_device(settings["device"])
    with results(folder, name, settings) as save:
        importlib.import_module(f"rl_dropout.demos.{name}").run(save, **settings)
    print(f"Saved {folder / name}.png, .pdf and .json")


def _overview() -> str:
    demos = "\n".join(f"  {name:8}{summary}" for name, summary in DEMOS.items())
    return (
        "usage: dropout-demo DEMO [flags]\n\nDropout as model uncertainty. Each demo saves a "
        f"figure and its numbers.\n\n{demos}\n\nFor a demo's flags: dropout-demo DEMO --help"
    )


def _parser(name: str) -> Parser:
    parser = Parser(prog=f"dropout-demo {name}", description=DEMOS[name])

    def count(flag: str, default: int, meaning: str, low: int = 1, high: int = 10**8) -> None:
        text = f"{meaning} (default: {default})"
        parser.add_argument(flag, type=_whole(low, high), default=default, metavar="N", help=text)

    parser.add_argument("--out", metavar="DIR", help="default: a new folder in runs/")
    parser.add_argument("--data", metavar="PATH", help=DATA[name])
    count("--seed", 0, "the same seed repeats the run", low=0, high=2**32 - 1)
    if name in ("curve", "co2"):
        parser.add_argument("--columns", nargs=2, metavar=("X", "Y"), help="by name, or from 1")
        parser.add_argument("--decimal", choices=("point", "comma"), help="if a file is ambiguous")
    if name in ("co2", "solar", "digits"):
        devices = ("cpu", "cuda", "mps")
        parser.add_argument("--device", choices=devices, default="cpu", help="default: cpu")
    if name == "curve":
        parser.add_argument("--headless", action="store_true", help="open no window")
        parser.add_argument(
            "--steps",
            type=_whole(1, 10**8),
            metavar="N",
            help="updates (default: until the window is closed, or 30000 without one)",
        )
    if name in ("co2", "solar"):
        count("--width", 256, "units in a layer; 1024 is the published size", high=8192)
        count("--layers", 4, "hidden layers", high=32)
        count("--steps", 10_000, "updates for each network")
        count("--samples", 300, "stochastic passes", low=2, high=100_000)
    if name == "digits":
        parser.add_argument(
            "--epochs",
            type=_whole(1, 100_000),
            metavar="N",
            help="for each network (default: 2, or more for a small set; 20 is the long setting)",
        )
        count("--samples", 20, "stochastic passes for the test error", low=2, high=10_000)
    if name == "uci":
        parser.add_argument(
            "--sets",
            nargs="+",
            metavar="NAME",
            help="boston, concrete, energy, kin8nm, naval, power, protein, wine, yacht, "
            "all (those nine) or year (default: yacht)",
        )
        count(
            "--epoch-multiplier",
            10,
            "times a set's n_epochs.txt; the 2018 run used 100",
            high=10_000,
        )
        parser.add_argument(
            "--learning-rate",
            type=_rate,
            metavar="RATE",
            help="Adam's first rate, which moves linearly to the published 0.001 "
            "(default: 0.1 / the epoch multiplier, kept between 0.001 and 0.01)",
        )
        count("--samples", 1000, "stochastic passes; the 2018 run used 10000", low=2, high=10**6)
    return parser


def _whole(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return int(text)

    return parse


def _rate(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0 and at most 1")
