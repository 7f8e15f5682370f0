"""Finding the modules whose training mode changes what they compute, and not just their noise.

A detector's head, for one, decodes its boxes only in evaluation mode.
"""

import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rl_dropout.uncertainty.inputs import Inputs
from rl_dropout.uncertainty.sampling import agree, forward, generator_states, sampling

# Their layers use training mode only for noise and normalisation.
_KNOWN_PACKAGES = ("torch.nn.", "rl_dropout.uncertainty.")
_DROPOUTS = (
    *(functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d),
    *(functional.alpha_dropout, functional.feature_alpha_dropout),
)


class _Trial(NamedTuple):
    output: Tensor
    generators: list[Tensor]

    def drew_as(self, other: "_Trial") -> bool:
        return all(map(torch.equal, self.generators, other.generators))


def branching_classes(model: nn.Module, inputs: Inputs, device: torch.device) -> set[type]:
    """The classes to keep in evaluation mode. Warns if that may leave some noise out."""
    classes: set[type] = {type(module) for module in model.modules()}
    suspects = {kind for kind in classes if not kind.__module__.startswith(_KNOWN_PACKAGES)}

    def trial(training: Collection[type]) -> _Trial | None:
        try:
            with sampling(model, 0, device, classes.difference(training)):
                return _Trial(forward(model, inputs), generator_states(device))
        except Exception:  # Such as a demand for targets. A true fault will show again later.
            return None

    def branches(kind: type, plain: _Trial) -> bool:
        if (first := trial({kind})) is None:
            return True
        if agree(first.output, plain.output) or not first.drew_as(plain):
            return False
        again = trial({kind})  # Noise from outside torch shows only in a second pass.
        return again is not None and agree(first.output, again.output)

    if not suspects or device.type == "meta":
        return set()
    with WithoutDropout():
        plain, together = trial(()), trial(suspects)
        if plain is None or (together and agree(together.output, plain.output)):
            return set()
        found = {kind for kind in suspects if branches(kind, plain)}
    if found:
        all_noise, kept_noise = trial(classes), trial(classes - found)
        if not (all_noise and kept_noise and all_noise.drew_as(kept_noise)):
            warnings.warn(
                f"{', '.join(sorted(kind.__name__ for kind in found))} computes something else in "
                "training mode, so it stays in evaluation mode. Noise that depends on its own "
                "self.training is not sampled: use an nn.Dropout layer that it always calls.",
                stacklevel=3,
            )
    return found


class WithoutDropout(TorchFunctionMode):
    """Switches functional dropout off, to show what a model computes apart from its noise."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _DROPOUTS:
            return args[0]
        if kwargs and "dropout_p" in kwargs:  # Attention's.
            kwargs = kwargs | {"dropout_p": 0.0}
        return func(*args, **(kwargs or {}))
