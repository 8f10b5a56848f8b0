"""The phantom's nine tissues. They share a few materials, and differ in how those are arranged."""

from collections.abc import Callable

import numpy as np

from robustpath.data.sources.phantom.canvas import Canvas

# Amounts of haematoxylin and eosin, in optical density.
NUCLEUS, FIBRE, CYTOPLASM, CLEAR = (0.85, 0.40), (0.25, 0.70), (0.22, 0.42), (0.10, 0.14)


def _bands(field: np.ndarray, level: float = 0) -> np.ndarray:
    return np.clip(field - level + 0.5, 0, 1)


def adipose(canvas: Canvas) -> None:
    """Large vacuoles between thin walls."""
    canvas.paint(1, *CLEAR)
    walls = canvas.walls(canvas.scatter(12), thickness=2.4)
    canvas.paint(walls, *FIBRE)
    canvas.paint(walls * canvas.ellipses(canvas.scatter(8, keep=0.6), 2.5, 2), *NUCLEUS)


def background(canvas: Canvas) -> None:
    """Stain that lies on the glass, out of focus."""
    canvas.paint(1, *CLEAR)
    canvas.paint(_bands(0.3 * canvas.noise(48)), *CYTOPLASM)
    canvas.paint(0.3 * _bands(0.3 * canvas.noise(48)), *NUCLEUS)


def debris(canvas: Canvas) -> None:
    """Crumbs of cytoplasm and nuclear dust."""
    canvas.paint(1, *CLEAR)
    canvas.paint(_bands(canvas.noise(5), -0.2), *FIBRE)
    canvas.paint(canvas.ellipses(canvas.scatter(5, keep=0.5, jitter=0.5), 1.2, 1), *NUCLEUS)


def lymphocytes(canvas: Canvas) -> None:
    """Small round nuclei, closely packed."""
    canvas.paint(1, *CYTOPLASM)
    canvas.paint(0.5 * _bands(canvas.noise(16)), *CLEAR)
    canvas.paint(canvas.ellipses(canvas.scatter(5.2, keep=0.92, jitter=0.15), 1.6, 1.5), *NUCLEUS)


def mucus(canvas: Canvas) -> None:
    """Broad soft streaks, with no nuclei."""
    angle = canvas.random.uniform(0, np.pi)
    canvas.paint(1, *CLEAR)
    canvas.paint(_bands(canvas.noise(20)), *CYTOPLASM)
    canvas.paint(0.7 * _bands(0.5 * canvas.noise(10, angle, spread=0.3), 0.1), *NUCLEUS)


def muscle(canvas: Canvas) -> None:
    """Straight parallel fibres, with long nuclei."""
    angle = canvas.random.uniform(0, np.pi)
    canvas.paint(1, *CLEAR)
    canvas.paint(_bands(canvas.noise(4.5, angle, spread=0.06), -0.3), *FIBRE)
    canvas.paint(canvas.ellipses(canvas.scatter(13, keep=0.8), 4, 1, angle), *NUCLEUS)


def mucosa(canvas: Canvas) -> None:
    """Glands: rings of nuclei around a lumen."""
    glands = canvas.scatter(17, jitter=0.1)
    ring = 5.5 * np.stack([np.cos(turns := np.linspace(0, 2 * np.pi, 12, endpoint=False)), np.sin(turns)], axis=1)
    canvas.paint(1, *CYTOPLASM)
    canvas.paint(0.6 * _bands(canvas.noise(12)), *FIBRE)
    canvas.paint(canvas.ellipses(glands, 4.6, 4.4), *CLEAR)
    canvas.paint(canvas.ellipses((glands[:, None] + ring).reshape(-1, 2), 1.6, 1.3), *NUCLEUS)


def stroma(canvas: Canvas) -> None:
    """Thick wavy bundles, with scattered spindle cells."""
    angle = canvas.random.uniform(0, np.pi)
    canvas.paint(1, *CLEAR)
    canvas.paint(_bands(canvas.noise(10, angle, spread=0.7), -0.4), *FIBRE)
    canvas.paint(canvas.ellipses(canvas.scatter(11, keep=0.8), 2.6, 1.2), *NUCLEUS)


def tumour(canvas: Canvas) -> None:
    """Large crowded nuclei."""
    canvas.paint(1, *CYTOPLASM)
    canvas.paint(0.5 * _bands(canvas.noise(16)), *CLEAR)
    canvas.paint(canvas.ellipses(canvas.scatter(10, keep=0.92, jitter=0.2), 3.6, 2.7), *NUCLEUS)


TISSUES: dict[str, Callable[[Canvas], None]] = {
    draw.__name__: draw for draw in (adipose, background, debris, lymphocytes, mucosa, mucus, muscle, stroma, tumour)
}
