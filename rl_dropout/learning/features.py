"""What cells and RND see: flat observations, with any large picture made coarse."""

import math

import numpy as np
import torch
from torch import nn

from rl_dropout.learning.network_spec import NetworkSpec
from rl_dropout.learning.types import Array, stretches

LONGEST_SIDE = 16  # Of a coarse picture, in pixels.


def count_features(spec: NetworkSpec) -> int:
    return features(spec, np.zeros((1, *spec.input_shape), np.float32)).size


def features(spec: NetworkSpec, observations: Array) -> Array:
    """[rows, features]."""
    rows = len(observations)
    if not spec.has_pictures:
        return observations.reshape(rows, -1)
    if not spec.pictures:
        return _coarse(observations).reshape(rows, -1)
    steps = observations.reshape(rows * spec.model.history, -1)
    parts = [steps[:, at] for at, is_one in stretches(steps.shape[1], spec.pictures) if not is_one]
    parts += [_coarse(steps[:, each.place].reshape(-1, *each.shape)) for each in spec.pictures]
    return np.concatenate([part.reshape(rows, -1) for part in parts], axis=1)


def _coarse(pictures: Array) -> Array:
    """The means of blocks, so that a small sprite is not lost between samples."""
    block = [math.ceil(side / LONGEST_SIDE) for side in pictures.shape[-2:]]
    means = nn.functional.avg_pool2d(torch.tensor(pictures).float(), block, ceil_mode=True)
    return means.numpy()
