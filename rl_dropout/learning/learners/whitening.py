"""Evening out a layer's gradient over the directions of its inputs, before Adam takes it.

A network's units mostly move together, and Adam scales each weight alone. So the few directions
that they share take the whole step, and what sets one place apart from its neighbour is learned
very slowly. This multiplies each gradient G [inputs, outputs] by (Σ G Gᵀ)^−½, as one side of
Shampoo does (Gupta et al. 2018). Both learners use it, on their own arrays.
"""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

MOST_INPUTS = 128  # A wider layer is left as it is, as the cost grows with the cube.
SAMPLE_EVERY, REFIT_EVERY = 2, 64  # Updates.
EARLY, LATER_TIMES = 1024, 4  # After so many updates directions change slowly, and both are rarer.
KEPT = 0.5  # Of the sum, at each refit.
FLOOR = 1e-3  # Of the largest variance. So no direction gains more than 32 times on another.


def layers_of(gradients: Mapping[str, Tensor | None]) -> dict[str, Tensor]:
    """Views of those that are whitened, as [..., inputs, outputs]."""
    layers = {}
    for name, gradient in gradients.items():
        if gradient is None:
            continue
        if name.endswith(".weights.0") and gradient.ndim == 3:  # An ensemble's first layers.
            layers[name] = gradient.transpose(0, 1)
        elif gradient.ndim == (3 if re.search(r"\.weights\.\d+$", name) else 2):
            layers[name] = gradient.mT
    return {name: each for name, each in layers.items() if 1 < each.shape[-2] <= MOST_INPUTS}


class Whitening:
    def __init__(self) -> None:
        self._sums: dict[str, Any] = {}
        self._factors: dict[str, Any] = {}

    def apply(self, layers: Mapping[str, Any], updates: int) -> None:
        """In place, on tensors or on NumPy's arrays. `updates` counts this one."""
        times = 1 if updates <= EARLY else LATER_TIMES
        for name, gradient in layers.items():
            if updates % (times * SAMPLE_EVERY) == 0:
                self._sums[name] = gradient @ gradient.mT + self._sums.get(name, 0)
            if updates % (times * REFIT_EVERY) == 0:
                self._factors[name] = _like(gradient, _factor(torch.as_tensor(self._sums[name])))
                self._sums[name] *= KEPT
            if name in self._factors:
                gradient[...] = self._factors[name] @ gradient

    def state_dict(self) -> dict[str, dict[str, Tensor]]:
        return {
            part: {name: torch.as_tensor(each).to("cpu", copy=True) for name, each in held.items()}
            for part, held in (("sums", self._sums), ("factors", self._factors))
        }

    def load_state_dict(self, state: Mapping[str, Any], example: Any) -> None:
        """As arrays like the `example`."""
        self._sums, self._factors = (
            {name: _like(example, each.clone()) for name, each in state.get(part, {}).items()}
            for part in ("sums", "factors")
        )


def _factor(squares: Tensor) -> Tensor:
    """It leaves the largest direction as it is."""
    variances, axes = torch.linalg.eigh(squares.cpu().double().nan_to_num(0, 0, 0))
    shares = variances / variances[..., -1:].clamp(min=1e-300)
    gains = (shares.clamp(min=0) + FLOOR) ** -0.5
    return (axes * gains.unsqueeze(-2) @ axes.mT).float()  # type: ignore[no-any-return]


def _like(example: Any, tensor: Tensor) -> Any:
    return tensor.to(example.device) if isinstance(example, Tensor) else tensor.numpy()
