import numpy as np
import pytest

from plainnet.encoders.pixels import fit_pixel_values

IMAGES = np.random.default_rng(0).integers(0, 200, (50, 6, 5, 3), np.uint8)


def test_unit_values_are_bytes_over_255():
    values = fit_pixel_values(IMAGES, "unit")
    assert values.dtype == np.float32
    np.testing.assert_array_equal(values[IMAGES], IMAGES.astype(np.float32) / 255)


def test_standard_sqrt_is_the_z_score_of_the_roots():
    roots = np.sqrt(IMAGES.astype(float))
    values = fit_pixel_values(IMAGES, "standard_sqrt")
    np.testing.assert_allclose(values[IMAGES], (roots - roots.mean()) / roots.std(), atol=1e-6)


@pytest.mark.parametrize("tone", [0, 255])
def test_blank_training_images_leave_other_tones_bounded(tone):
    values = fit_pixel_values(np.full((3, 4, 4, 1), tone, np.uint8), "standard_sqrt")
    assert values[tone] == 0 and np.abs(values).max() <= 20
