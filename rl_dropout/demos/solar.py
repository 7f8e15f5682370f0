"""Filling gaps in Lean's (2004) reconstruction of solar irradiance."""

from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout.demos.columns import Columns
from rl_dropout.demos.downloads import Source, fetch
from rl_dropout.demos.output import Save
from rl_dropout.demos.series import Series, Settings, compare
from rl_dropout.errors import UserError, import_extra

REPOSITORY = "yaringal/DropoutUncertaintyCaffeModels"
COMMIT = "afd0b1c72ecf4669c0823a2458d645c2683159a3"
SOLAR = Source(
    name="solar",
    url=f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}/solar_regression/data/",
    files=("train.h5", "test.h5"),
    sha256="6475fcd082b51aa6f4e26d998ed9576b09f1b409bd23c8b6191d51b73a7d45bb",
    advice=f"Get train.h5 and test.h5 from solar_regression/data of github.com/{REPOSITORY}, "
    "and pass their folder as --data.",
)
MAX_POINTS = 10_000


def run(save: Save, *, data: Path | None, **settings: Any) -> None:
    folder = data or fetch(SOLAR)
    if folder.name in SOLAR.files:
        folder = folder.parent
    seen, unseen = (_read(folder / name) for name in SOLAR.files)
    series = Series(seen, unseen.x, unseen.y)
    compare(save, series, ["gaussian_process", "relu"], Settings(**settings))


def _read(path: Path) -> Columns:
    h5py = import_extra("h5py", "demos")
    if not path.is_file():
        raise UserError(f"There is no {path}. {SOLAR.advice}")
    try:
        with h5py.File(path) as file:
            if not 2 <= file["data"].size == file["label"].size <= MAX_POINTS:
                raise ValueError("wrong sizes")
            x, y = (np.ravel(file[name]).astype(float) for name in ("data", "label"))
        np.asarray_chkfinite([x, y])
    except (OSError, KeyError, ValueError, AttributeError) as error:
        raise UserError(
            f"{path} is not an HDF5 file whose sets 'data' and 'label' each hold the same 2 to "
            f"{MAX_POINTS:,} finite numbers. {SOLAR.advice}"
        ) from error
    return Columns(x, y, ("Time (standardised)", "Irradiance (standardised)"))
