"""Drawing the phantom: soft shapes and smooth noise on maps of haematoxylin and eosin."""

import numpy as np

FIELD = 32  # lengths are in 32nds of the tile's side, so every size shows the same tissue
_WAVES = 24


class Canvas:
    def __init__(self, size: int, random: np.random.Generator) -> None:
        self.random = random
        self.axis = (np.arange(size) + 0.5) * FIELD / size
        self.edge = 0.3 + 0.7 * FIELD / size
        self.stains = np.zeros((2, size, size))

    def paint(self, cover: np.ndarray | float, haematoxylin: float, eosin: float) -> None:
        """Replaces what lies under `cover`, which runs from 0 to 1."""
        self.stains += cover * (np.array([haematoxylin, eosin])[:, None, None] - self.stains)

    def noise(self, wavelength: float, angle: float = 0, spread: float = np.pi) -> np.ndarray:
        """A random field of unit variance. A small `spread` of directions gives fibres that run along `angle`."""
        directions = angle + np.pi / 2 + self.random.uniform(-spread, spread, _WAVES)
        frequencies = 2 * np.pi / wavelength * self.random.uniform(0.75, 1.25, _WAVES)
        phases = self.random.uniform(0, 2 * np.pi, _WAVES)
        down = np.exp(1j * (np.outer(self.axis, frequencies * np.sin(directions)) + phases))
        across = np.exp(1j * np.outer(frequencies * np.cos(directions), self.axis))
        return (down @ across).real * np.sqrt(2 / _WAVES)

    def scatter(self, spacing: float, keep: float = 1, jitter: float = 0.25) -> np.ndarray:
        """(x, y) points on a shaken and turned hexagonal grid that reaches past the tile's edges."""
        reach = int(FIELD / spacing) + 2
        columns, rows = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1) + self.random.random((2, 1))
        grid = (columns + rows * np.exp(1j * np.pi / 3)) * np.exp(2j * np.pi * self.random.random())
        points = np.stack([grid.real, grid.imag], axis=1) + self.random.uniform(-jitter, jitter, (len(grid), 2))
        points = points[np.abs(points).max(axis=1) * spacing < (FIELD + spacing) / 2] * spacing + FIELD / 2
        return points[self.random.random(len(points)) < keep]

    def ellipses(self, centres: np.ndarray, length: float, width: float, angle: float | None = None) -> np.ndarray:
        """The cover of ellipses with about these half-axes. With no `angle`, each has its own."""
        count = len(centres)
        angles = self.random.uniform(0, np.pi, count) if angle is None else self.random.normal(angle, 0.1, count)
        cover = np.zeros(self.stains.shape[1:])
        for (x, y), turn, scale in zip(centres, angles, self.random.uniform(0.85, 1.15, count), strict=True):
            reach = length * (scale + self.edge / width)
            left, right, top, bottom = self.axis.searchsorted([x - reach, x + reach, y - reach, y + reach])
            offset = (self.axis[left:right] - x + 1j * (self.axis[top:bottom, None] - y)) * np.exp(-1j * turn)
            depth = width * (scale - np.hypot(offset.real / length, offset.imag / width))
            window = cover[top:bottom, left:right]
            np.maximum(window, depth / self.edge + 0.5, out=window)
        return np.minimum(cover, 1)

    def walls(self, centres: np.ndarray, thickness: float) -> np.ndarray:
        """The cover of the borders between cells that grow from `centres`."""
        nearest = second = np.full(self.stains.shape[1:], np.inf)
        for x, y in centres:
            distance = np.hypot(self.axis - x, self.axis[:, None] - y)
            nearest, second = np.minimum(nearest, distance), np.minimum(second, np.maximum(nearest, distance))
        return np.clip((thickness - (second - nearest)) / (2 * self.edge) + 0.5, 0, 1)
