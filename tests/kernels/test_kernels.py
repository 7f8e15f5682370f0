import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import apply_dropout, mask_keys, noise_factors
from rl_dropout.kernels.matmul import matmul


def test_masks_drop_the_right_share_independently():
    masks = np.ones((2, 4000, 50), np.float32)
    for layer, mask in enumerate(masks):
        apply_dropout(mask, mask_keys(derive(1, 2), 4000), layer, 0.2)
    assert set(masks.ravel()) == {0, 1.25}
    assert (masks == 0).mean() == pytest.approx(0.2, abs=0.003)
    assert np.abs(np.corrcoef(np.hstack(masks).T) - np.eye(100)).max() < 0.08


def test_noise_factors_are_the_signed_roots_of_standard_normals():
    factors = noise_factors(derive(3, 4), 100_000)
    normal = factors * np.abs(factors)
    moments = [normal.mean(), normal.std(), (normal**4).mean() / 3]
    assert moments == pytest.approx([0, 1, 1], abs=0.03)


@given(st.integers(1, 20), st.integers(1, 70), st.integers(1, 16))
def test_matmul_equals_numpy(rows, depth, vectors):
    rng = np.random.default_rng(depth)
    left = rng.standard_normal((depth, rows), np.float32).T
    right = rng.standard_normal((depth, 8 * vectors), np.float32)
    out = np.empty((rows, 8 * vectors), np.float32)
    matmul(left, right, out, depth)
    np.testing.assert_allclose(out, left @ right, atol=1e-4)
