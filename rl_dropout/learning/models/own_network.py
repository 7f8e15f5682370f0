"""Building and running a network that the user wrote."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from rl_dropout.errors import UserError


def build_own_network(source: Any, shape: tuple[int, ...], outputs: int) -> nn.Module:
    """From a function of (input_shape, n_actions), or a module to copy. It is in eval mode."""
    try:
        network = source if isinstance(source, nn.Module) else source(shape, outputs)
    except TypeError as error:
        raise UserError(
            f"The network must be built from (input_shape, n_actions): {error}"
        ) from error
    if not isinstance(network, nn.Module):
        raise UserError(f"The network function returned {network!r}, which is not a torch module.")
    network = copy.deepcopy(network).eval().cpu()
    contract = f"map [rows, {', '.join(map(str, shape))}] to [rows, {outputs}]"
    try:
        with torch.no_grad():
            values = network(torch.ones(2, *shape))
    except RuntimeError as error:
        raise UserError(f"Your network must {contract}, but it failed: {error}") from error
    if (found := getattr(values, "shape", type(values))) != (2, outputs):
        raise UserError(f"Your network must {contract}, but 2 rows gave {found}.")
    return network


def made_distinct(networks: list[nn.Module]) -> list[nn.Module]:
    """Copies of one module would all be alike, so those after the first get new weights."""
    first = list(networks[0].parameters())
    for network in networks[1:]:
        if all(map(torch.equal, network.parameters(), first)):
            for layer in network.modules():
                getattr(layer, "reset_parameters", lambda: None)()
    return networks


def trained_in_eval_mode(model: nn.Module) -> list[nn.Module]:
    """Its outermost parts that learn and are in eval mode, as `Spec.network` gives them."""
    if model.training:
        return [part for child in model.children() for part in trained_in_eval_mode(child)]
    return [model] if any(parameter.requires_grad for parameter in model.parameters()) else []


@contextlib.contextmanager
def learning_pass(network: nn.Module) -> Iterator[None]:
    """With no noise, but otherwise as in training if there are gradients.

    Only an update's prediction has those, and only it may move BatchNorm's statistics. cuDNN
    refuses the gradient of a recurrent layer that is in eval mode.
    """
    layers = list(network.modules()) if torch.is_grad_enabled() else []
    recurrent = {layer: layer.dropout for layer in layers if isinstance(layer, nn.RNNBase)}
    normalising = [layer for layer in layers if getattr(layer, "track_running_stats", False)]
    try:
        for layer in [*recurrent, *normalising]:
            layer.training = True
        for layer in recurrent:
            layer.dropout = 0.0
        yield
    finally:
        for layer in [*recurrent, *normalising]:
            layer.training = False
        for layer, dropout in recurrent.items():
            layer.dropout = dropout
