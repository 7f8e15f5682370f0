"""What a run earned on each row of a table. All seeds share those, so errors must count them."""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rl_dropout.errors import UserError
from rl_dropout.files import replacing

ROWS = "rows.npz"
TRAINING, GREEDY = "training", "greedy"
ROW, REWARD, REGRET = range(3)


class RowScores(NamedTuple):
    steps: NDArray[Any]  # [steps, 3], of those on which a row was new. ROW is its unit's.
    doubt: float  # An error of their mean that they do not show. Infinite if they cannot judge it.


def write_rows(folder: Path, scores: dict[str, RowScores]) -> None:
    arrays: dict[str, Any] = {phase: each.steps for phase, each in scores.items()}
    arrays |= {f"{phase} doubt": each.doubt for phase, each in scores.items()}
    with replacing(folder / ROWS) as file:
        np.savez_compressed(file, **arrays)


def read_rows(folder: Path) -> dict[str, RowScores]:
    try:
        with np.load(folder / ROWS) as saved:
            phases = [name for name in saved if f"{name} doubt" in saved]
            return {each: RowScores(saved[each], float(saved[f"{each} doubt"])) for each in phases}
    except (EOFError, OSError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {folder / ROWS}: {error}. Train that run again.") from error
