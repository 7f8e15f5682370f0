"""How often a run visited each cell of its task's chart."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.envs.chart import Axis
from rl_dropout.errors import UserError
from rl_dropout.files import replacing

VISITS = "visits.npz"


@dataclass(frozen=True)
class Visits:
    x: Axis
    y: Axis
    y_grows_down: bool
    lines: NDArray[Any]
    steps: NDArray[Any]  # 100, 200, 400 and so on, and then the run's last.
    counts: NDArray[Any]  # [steps, y, x]: the visits up to each.
    cells: NDArray[Any]  # [y, x]: the explorer's cell there, or −1. Empty unless it found cells.

    def write(self, folder: Path) -> None:
        with replacing(folder / VISITS) as file:
            np.savez_compressed(
                file,
                names=[self.x.name, self.y.name],
                extent=[[self.x.low, self.x.high], [self.y.low, self.y.high]],
                y_grows_down=self.y_grows_down,
                lines=self.lines,
                steps=self.steps,
                counts=self.counts,
                cells=self.cells,
            )

    @classmethod
    def read(cls, folder: Path) -> "Visits | None":
        try:
            with np.load(folder / VISITS) as saved:
                counts, names = saved["counts"], saved["names"].tolist()
                axes = zip(names, saved["extent"].tolist(), counts.shape[:0:-1], strict=True)
                x, y = (Axis(name, low, high, size) for name, (low, high), size in axes)
                grows_down = bool(saved["y_grows_down"])
                cells = saved.get("cells", np.empty((0, 0)))
                return cls(x, y, grows_down, saved["lines"], saved["steps"], counts, cells)
        except FileNotFoundError:
            return None
        except (EOFError, KeyError, OSError, ValueError, zipfile.BadZipFile) as error:
            raise UserError(f"Cannot read {folder / VISITS}: {error}. Remove it.") from error
