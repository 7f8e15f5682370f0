"""Checking a Q-model that the user wrote, before it trains."""

import copy

import torch
from torch import Tensor

from rl_dropout.errors import UserError
from rl_dropout.learning.models.base import QModel
from rl_dropout.uncertainty.sampling import seeded


def check_model(model: QModel) -> None:
    name, spec, rows = type(model).__name__, model.spec, 3
    if type(model).forward is QModel.forward:
        raise UserError(f"{name} needs a method forward(self, inputs, noise).")
    if model.targets not in ("fresh", "shared", "mean"):
        raise UserError(f'{name}.targets must be "fresh", "shared" or "mean".')
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise UserError(f"{name} has no parameters to train. Keep its layers as attributes.")
    model, inputs = copy.deepcopy(model), torch.ones(rows, *spec.input_shape)

    def values(method: str, draw: int | None) -> Tensor:
        source = model.draw_noise if method == "forward" else model.training_noise
        try:
            with torch.no_grad(), seeded(draw or 0, inputs.device):
                noise = None if draw is None else torch.from_numpy(source(draw, rows))
                found = getattr(model, method)(inputs, noise)
        except (RuntimeError, TypeError, AttributeError) as error:
            given = "None, which asks for the mean" if draw is None else "noise"
            raise UserError(
                f"{name}.{method} failed on {rows} rows and {given}: {error}"
            ) from error
        shape = tuple(found.shape) if isinstance(found, Tensor) else ()
        may_lead = method == "training_values" and len(shape) == 3
        if shape[may_lead:] != (rows, spec.n_actions):
            raise UserError(
                f"{name}.{method} must return a tensor of [rows, {spec.n_actions}], but {rows} "
                f"rows gave {shape or type(found).__name__}."
            )
        if not found.isfinite().all():
            raise UserError(f"{name}.{method} returned a NaN or infinite value.")
        assert isinstance(found, Tensor)
        return found

    values("forward", None)
    values("training_values", 1)
    if not torch.equal(values("forward", 1), values("forward", 1)):
        raise UserError(
            f"{name}.forward gave two results for the same noise, so runs would not repeat. "
            "Take randomness only from its noise or from torch."
        )
