"""Drawn images of one shape each, for the sample classifier."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

CLASSES = ("circle", "square", "triangle", "cross")
SIDE = 48
_FINER = 3  # drawn larger and then reduced, for smooth edges

Colour = tuple[int, ...]


def draw(kind: str, x: float, y: float, radius: float, rotation: float, ink: Colour, paper: Colour) -> Image.Image:
    """Place and radius are fractions of the side; `rotation` is in degrees."""
    image = Image.new("RGB", (SIDE * _FINER,) * 2, paper)
    pen = ImageDraw.Draw(image)
    x, y, radius = (SIDE * _FINER * each for each in (x, y, radius))
    if kind == "circle":
        pen.circle((x, y), radius * 0.85, ink)
    elif kind == "cross":
        for angle in np.radians([rotation, rotation + 90]):
            across, down = radius * np.cos(angle), radius * np.sin(angle)
            pen.line((x - across, y - down, x + across, y + down), ink, round(radius / 2))
    else:
        pen.regular_polygon((x, y, radius), 4 if kind == "square" else 3, rotation, ink)
    return image.reduce(_FINER)


def at_random(kind: str, rng: np.random.Generator) -> Image.Image:
    radius = rng.uniform(0.22, 0.42)
    x, y = rng.uniform(radius, 1 - radius, 2)
    ink, paper = (tuple(map(int, rng.integers(low, high, 3))) for low, high in ((90, 256), (0, 80)))
    return draw(kind, x, y, radius, rng.uniform(0, 360), ink, paper)


def as_input(image: Image.Image) -> NDArray[np.float32]:
    """1×3×H×W, in RGB from 0 to 1."""
    return np.ascontiguousarray(np.asarray(image, np.float32).transpose(2, 0, 1)[None] / np.float32(255))


def labelled(count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, len(CLASSES), count)
    return np.concatenate([as_input(at_random(CLASSES[label], rng)) for label in labels]), labels


def example() -> Image.Image:
    return draw("triangle", 0.5, 0.52, 0.4, 12, (255, 170, 40), (20, 35, 75))
