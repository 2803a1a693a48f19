"""What a style network learns from: a style picture drawn by code, and pictures to repaint."""

import numpy as np
import skimage.data
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

INK, PAPER = (26, 24, 44), (248, 240, 220)
_PAINTS = (
    ("#101c54", "#1c3c9c", "#3f74d4"),
    ("#1c58b8", "#3aa0dc", "#b8e4f0"),
    ("#0c5a48", "#3c9c44", "#b4d44c"),
    ("#e89418", "#fcd040", "#fff4c8"),
    ("#981c2c", "#e04428", "#fc9c54"),
    ("#542c90", "#c85898", "#fcb4b0"),
)


def draw_brushwork(rng: np.random.Generator, side: int = 256) -> Image.Image:
    """Thousands of short, thick strokes that follow a swirling flow."""
    large = 3 * side  # Drawn large and shrunk, for smooth edges.
    slope_y, slope_x = np.gradient(gaussian_filter(rng.standard_normal((large, large)), large / 11, mode="wrap"))
    heading = np.arctan2(slope_x, -slope_y)
    patches = gaussian_filter(rng.standard_normal((len(_PAINTS), large, large)), (0, large / 12, large / 12))
    patches /= patches.std()

    picture = Image.new("RGB", (large, large), _PAINTS[0][0])
    canvas = ImageDraw.Draw(picture)
    for _ in range(5000):
        x, y = rng.uniform(0, large, 2)
        family = _PAINTS[np.argmax(patches[:, int(y), int(x)] + rng.normal(0, 0.18, len(_PAINTS)))]
        paint = np.array(ImageColor.getrgb(family[rng.integers(3)])) * rng.uniform(0.9, 1.1)
        path = []
        for _ in range(rng.integers(6, 13)):
            path.append((x, y))
            angle = heading[int(y) % large, int(x) % large]
            x, y = x + 6 * np.cos(angle), y + 6 * np.sin(angle)
        width = int(rng.integers(7, 12))
        for brightness, extra in (0.55, 4), (1.0, 0):  # A darker rim, as thick paint has.
            canvas.line(path, tuple(np.clip(paint * brightness, 0, 255).astype(int)), width + extra, joint="curve")
    return picture.resize((side, side), Image.Resampling.LANCZOS)


def draw_glass(rng: np.random.Generator, side: int = 256) -> Image.Image:
    """Panes of coloured glass, lighter in their middles, between dark leading."""
    large, across = 3 * side, 15
    centers = (np.indices((across, across)).reshape(2, -1).T + rng.uniform(0, 1, (across**2, 2))) * large / across
    distances, nearest = KDTree(centers).query(np.indices((large, large)).transpose(1, 2, 0), 2)
    apart = np.linalg.norm(centers[nearest[..., 0]] - centers[nearest[..., 1]], axis=-1)
    to_edge = (np.diff(distances**2)[..., 0] / (2 * apart))[..., None]

    patches = gaussian_filter(rng.standard_normal((len(_PAINTS), across, across)), (0, 1.5, 1.5))
    families = np.argmax(patches + rng.normal(0, 0.04, patches.shape), axis=0).ravel()
    panes = np.array([ImageColor.getrgb(_PAINTS[family][rng.choice([1, 1, 2])]) for family in families])
    glass = panes[nearest[..., 0]] * np.interp(to_edge, (2, 16), (0.9, 1.15))
    picture = Image.fromarray(np.where(to_edge < 2.8, (16, 12, 24), glass).clip(0, 255).astype(np.uint8))
    return picture.resize((side, side), Image.Resampling.LANCZOS)


def draw_ink(rng: np.random.Generator, side: int = 256) -> Image.Image:
    """Outlined shapes on paper, shaded with slanting lines that thicken where the shade is deep."""
    large = 3 * side
    shades = Image.new("L", (large, large), 15)
    for _ in range(70):
        circle = (*rng.uniform(0, large, 2), rng.uniform(40, 130))
        sides, shade = int(rng.choice([3, 4, 5, 24])), int(rng.choice([0, 0, 0, 16, 26, 38, 55]))
        ImageDraw.Draw(shades).regular_polygon(circle, sides, rng.uniform(0, 360), shade, outline=255, width=6)
    wobble, drift = (gaussian_filter(rng.standard_normal((large, large)), blur) for blur in (40, 70))
    lines = (np.indices((large, large)).sum(axis=0) / 24 + 0.25 * wobble / wobble.std()) % 1
    inked = 100 * lines < np.asarray(shades) * (1 + 0.2 * drift / drift.std())
    picture = Image.fromarray(np.where(inked[..., None], INK, PAPER).astype(np.uint8))
    return picture.resize((side, side), Image.Resampling.LANCZOS)


def photographs() -> list[Image.Image]:
    """Four samples that come with scikit-image, all CC0 or in the public domain."""
    return [Image.fromarray(getattr(skimage.data, name)()) for name in ("astronaut", "chelsea", "coffee", "rocket")]


def random_crop(picture: Image.Image, side: int, rng: np.random.Generator, recolor: bool) -> NDArray[np.float32]:
    """A square of (channel, row, column), from 0 to 1."""
    span = int(min(picture.size) * rng.uniform(0.4, 1.0))
    left, top = (int(rng.integers(0, extent - span + 1)) for extent in picture.size)
    square = picture.resize((side, side), Image.Resampling.BILINEAR, (left, top, left + span, top + span))
    crop = np.asarray(square, np.float32).transpose(2, 0, 1) / 255
    if recolor:
        crop = crop[rng.permutation(3)] ** rng.uniform(0.7, 1.3)
    return np.ascontiguousarray(crop[:, :, :: rng.choice([-1, 1])], np.float32)
