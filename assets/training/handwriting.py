"""Digits as a mouse draws them, made by code."""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline

# Ways to write each digit. A curve goes through points of two figures, x and y, on a grid from 0 to 9 with y down.
# A comma is a corner, and a bar lifts the pen.
WAYS = [
    [
        "50 22 15 28 59 77 84 71 50",
        "40 12 16 39 68 85 71 40 21",
        "41 23 16 39 67 84 71 50 31",
        "30 14 28 59 87 83 61",
        "50 21 15 28 59 88 95 81 50 32",
        "40 23 27 49 67 63 40",
    ],
    [
        "50 59",
        "50 59",
        "50 44 49",
        "50 54 49",
        "32 50, 50 59",
        "14 42 60, 60 69",
        "32 50, 50 59|29 89",
        "41 50, 50 59|39 79",
    ],
    [
        "22 30 60 72 55 19, 19 89",
        "12 40 71 64 37 19, 19 48 99",
        "21 50 72 66 39 18 26 57 89",
        "31 50 72 66 38 18 16 36 67 98",
        "10 60, 60 45 19, 19 98",
        "11 40 61 44 27 39 68 97",
        "23 21 50 72 56 29, 29 58 79",
    ],
    [
        "21 50 71 63 44, 44 75 77 59 18",
        "20 50 72 34, 34 65 77 59 29",
        "20 70, 70 44, 44 75 77 49 18",
        "12 30 60 62 34, 34 64 86 68 39 17",
        "30 60 62 44 55 67 49 19",
        "11 50 71 53 24, 24 64 86 78 49 28",
    ],
    [
        "60 16, 16 96|60 69",
        "20 15, 15 85|70 79",
        "40 16, 16 86|63 69",
        "20 13 25 54 74|70 74 69",
        "69 60, 60 15, 15 85",
        "30 14 15 55 94|80 65 59",
        "10 14, 14 74|70 79",
    ],
    [
        "80 30, 30 24, 24 53 76 58 39 18",
        "30 24, 24 54 76 69 28|30 80",
        "80 41 23 44 66 58 39 17",
        "31 34, 34 64 77 49 18|31 90",
        "70 20, 20 24, 24 64 76 68 49 19",
        "41 23 34 65 67 49 28|42 61 90",
    ],
    [
        "60 32 16 39 68 76 55 26",
        "70 40 22 16 39 68 76 54 25 17",
        "50 24 27 49 77 75 56 49",
        "60 33 27 39 58 66 46 27",
        "30 14 17 49 78 85 65 47 48",
    ],
    [
        "10 80, 80 39",
        "10 80, 80 54 49",
        "10 70, 70 49|25 85",
        "13 10, 10 70, 70 59",
        "11 40 70 73 59",
        "12 20, 20 51 80, 80 64 49",
        "11 41 70, 70 65 49|35 84",
    ],
    [
        "71 50 21 33 66 68 49 28 26 53 71",
        "50 31 33 54 63 61 50|54 26 28 59 78 76 54",
        "60 30 22 44 67 49 27 45 81",
        "44 22 40 61 44 17 39 68 66 44",
        "61 40 11 34 56 58 39 27 44 72 90",
    ],
    [
        "71 50 21 23 44 71, 71 79",
        "71 40 12 24 54 71, 71 75 68 49 18",
        "60 31 14 35 63 71, 71 65 49",
        "74 45 23 31 60 72 75 58 29",
        "61 40 12 14 44 62, 62 65 79",
        "70 40 22 34 63 71, 71 55 39",
    ],
]


def write_digit(digit: int, rng: np.random.Generator) -> list[NDArray[np.float64]]:
    """Strokes of (x, y) points: one way of writing it, bent, slanted, turned and shaky."""
    jitter = rng.normal(0, rng.uniform(0.15, 0.5), (10, 10, 2))  # By grid point, so that corners stay joined.
    waves, phases = rng.normal(0, 0.3, (2, 4)), rng.uniform(0, 2 * np.pi, 4)
    bend = rng.normal(0, 0.4, (4, 2))
    turn, slant, width = rng.normal(0, 0.13), rng.normal(-0.08, 0.22), rng.uniform(0.55, 1.35)
    matrix = np.array([[width, 0], [slant, 1]]) @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]
    waist, shake = rng.normal(0, 0.6), rng.uniform(0, 0.1)

    strokes = []
    for stroke in str(rng.choice(WAYS[digit])).split("|"):
        points = np.concatenate([_curve(text, jitter, rng) for text in stroke.split(",")])
        points = points[rng.integers(2) : len(points) - rng.integers(2)] + rng.normal(0, 0.25, 2)
        points[:, 1] += waist * np.sin(points[:, 1] * np.pi / 9)
        points += np.sin(points @ waves + phases) @ bend + rng.normal(0, shake, points.shape)
        strokes.append(points @ matrix)
    return strokes


def _curve(text: str, jitter: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    corners = np.array([(int(x), int(y)) + jitter[int(x), int(y)] for x, y in map(list, text.split())])
    degree = 1 if rng.random() < 0.15 else min(3, len(corners) - 1)  # A quick mouse makes straight pieces.
    along = np.linspace(0, 1, len(corners))
    return np.asarray(make_interp_spline(along, corners, degree)(np.linspace(0, 1, 3 * len(corners) + 4)))
