"""Generated nodules as a scanner would image them.

The two classes differ only in fine texture. Thick slices average that texture away and a low tube current buries it in
noise, so models fail more often on such scans. Nothing else ties a scan's settings to its label.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

SIZE = 48
PIXEL_MM = 0.75
LENGTH_MM = 16
RENDER_STEP_MM = 0.25
TEXTURE_PERIOD_MM = 2.5
TEXTURE_HU = {False: 25.0, True: 100.0}
LUNG_HU, NODULE_HU = -800.0, 0.0


@dataclass(frozen=True)
class Protocol:
    tube_current_ma: int
    thickness_mm: float
    pitch: float

    @classmethod
    def draw(cls, random: np.random.Generator, pitches: tuple[float, ...]) -> "Protocol":
        currents = (25, 40, 60) if random.random() < 0.25 else (200, 250, 300, 400)
        thicknesses = (2.5, 5.0) if random.random() < 0.3 else (0.75, 1.0, 1.25)
        return cls(*(random.choice(values).item() for values in (currents, thicknesses, pitches)))

    @property
    def noise_hu(self) -> float:
        return 25 * (200 / (self.tube_current_ma * self.thickness_mm)) ** 0.5

    @property
    def z_mm(self) -> np.ndarray:
        """The slices' centres."""
        return np.arange(max(8, round(LENGTH_MM / self.thickness_mm))) * self.thickness_mm


@dataclass(frozen=True)
class Phantom:
    """One scan with one round nodule. Positions are in mm from the first voxel's centre; `hu` is [z, y, x]."""

    protocol: Protocol
    is_malignant: bool
    centre: tuple[float, float, float]
    radius: float
    hu: np.ndarray

    @classmethod
    def draw(cls, random: np.random.Generator, protocol: Protocol) -> "Phantom":
        is_malignant = bool(random.random() < 0.5)
        x, y = SIZE * PIXEL_MM / 2 + random.uniform(-4, 4, 2)
        centre = (x, y, protocol.z_mm.mean() + random.uniform(-0.5, 0.5))
        radius = random.uniform(4.5, 6.5)
        hu = _image(random, protocol, centre, radius, TEXTURE_HU[is_malignant] * random.lognormal(0, 0.15))
        return cls(protocol, is_malignant, centre, radius, hu)

    def mask(self) -> np.ndarray:
        return _distance(self.centre, self.protocol.z_mm) <= self.radius

    def contours(self) -> list[np.ndarray]:
        """Return one circle of [point, xyz] for each slice that cuts the nodule."""
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        x, y, z = self.centre
        radii = {at: np.sqrt(max(0, self.radius**2 - (at - z) ** 2)) for at in self.protocol.z_mm}
        return [
            np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles), np.full_like(angles, at)])
            for at, radius in radii.items()
            if radius > PIXEL_MM
        ]


def _distance(centre: tuple[float, float, float], z_mm: np.ndarray) -> np.ndarray:
    across = np.arange(SIZE) * PIXEL_MM
    x, y, z = centre
    return np.sqrt((z_mm[:, None, None] - z) ** 2 + (across[:, None] - y) ** 2 + (across - x) ** 2)


def _image(
    random: np.random.Generator, protocol: Protocol, centre: tuple[float, float, float], radius: float, texture: float
) -> np.ndarray:
    """Render thin layers, average them into slices, and add the noise of the dose."""
    layers = round(protocol.thickness_mm / RENDER_STEP_MM)
    z_mm = (protocol.z_mm[:, None] + (np.arange(layers) - (layers - 1) / 2) * RENDER_STEP_MM).ravel()
    fields = gaussian_filter(random.standard_normal((2, SIZE, SIZE)), (0, 0.5, 0.5))
    fields *= texture / fields.std()
    phase = 2 * np.pi * z_mm[:, None, None] / TEXTURE_PERIOD_MM
    nodule = NODULE_HU + fields[0] * np.cos(phase) + fields[1] * np.sin(phase)
    thin = np.where(_distance(centre, z_mm) <= radius + 1.5, nodule, LUNG_HU)
    slices = thin.reshape(-1, layers, SIZE, SIZE).mean(axis=1)
    return np.round(slices + random.normal(0, protocol.noise_hu, slices.shape)).astype(np.int16)
