"""Judges pictures, which are arrays of rows of 8-bit pixels."""

import numpy as np
from PIL import Image


def read_picture(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def assert_alike(actual, expected):
    """Two drivers may round differently, and may disagree on a few pixels at edges."""
    assert actual.shape == expected.shape, "the sizes differ"
    assert len(np.unique(expected)) > 50, "the reference is nearly blank"
    errors = np.abs(actual.astype(int) - expected).max(axis=2)
    wrong = np.mean(errors > 8)
    assert wrong < 0.002, f"{wrong:.2%} of the pixels differ"


def assert_triangle(picture, corners, background, opacity=1):
    """Red, green and blue corners, in coordinates from -1 to 1 with y upwards."""
    height, width, _ = picture.shape
    x, y = np.meshgrid(
        (np.arange(width) + 0.5) * 2 / width - 1,
        1 - (np.arange(height) + 0.5) * 2 / height,
    )
    to_weights = np.linalg.inv([[*corner, 1] for corner in corners])
    weights = np.dstack([x, y, np.ones_like(x)]) @ to_weights
    inside = weights.min(axis=2, keepdims=True)
    background = np.asarray(background)
    covered = opacity * 255 * weights + (1 - opacity) * background
    expected = np.where(inside > 0, covered, background)
    off_the_edges = abs(inside[..., 0]) > 2 / min(width, height)
    np.testing.assert_allclose(
        picture[off_the_edges, :3], expected[off_the_edges], atol=2
    )
