"""Working out how to feed anyone's style network: its layout, its size, and the ranges of its values."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from framefit.engine import InputPlaceholder, OutputMode, OutputPlaceholder
from framefit.inference import InputError, Model, ModelError, Worker, load_model

RANGES = {"0..1": (0, 1), "-1..1": (-1, 1), "0..255": (0, 255)}

Layout = Literal["NCHW", "NHWC"]
Size = tuple[int, int]


@dataclass
class StyleModel:
    model: Model
    layout: Layout
    input_range: str
    output_range: str
    about: str  # What was chosen, and why.
    is_large: bool

    @property
    def name(self) -> str:
        return Path(self.model.name).stem

    def placeholders(self, wanted: Sequence[float]) -> tuple[InputPlaceholder, OutputPlaceholder]:
        """The model runs at about the `wanted` size, if its own is not fixed."""
        (low, high), (least, most) = RANGES[self.input_range], RANGES[self.output_range]
        size = _size(self.model, self.layout, wanted)
        scale = 1 / (most - least)
        return (
            InputPlaceholder(shape=(*size, 3), layout=self.layout, scale=high - low, bias=low),
            OutputPlaceholder(mode=OutputMode.TEXTURE, follow=True, scale=scale, bias=-least * scale),
        )


def load_style(path: Path, input_range: str | None = None, output_range: str | None = None) -> StyleModel:
    """Each range is the one given, else the one in the model's metadata, else a guess from running the model."""
    model = load_model(path)
    layout = _layout(model)
    ranges, reasons = [], []
    for key, given in ("input_range", input_range), ("output_range", output_range):
        ranges.append(given or model.metadata.get(key))
        reasons.append("from the flag" if given else "from its metadata" if ranges[-1] else "a guess")
        if ranges[-1] and ranges[-1] not in RANGES:
            raise InputError(f"{model.name}: {key} is one of {', '.join(RANGES)}, not {ranges[-1]!r} ({reasons[-1]}).")
    takes, gives = (ranges[0], ranges[1]) if ranges[0] and ranges[1] else _guess(model, layout, *ranges)
    about = f"{layout}, takes {takes} ({reasons[0]}), gives {gives} ({reasons[1]})"
    return StyleModel(model, layout, takes, gives, about, is_large=path.stat().st_size > 1e6)


def _layout(model: Model) -> Layout:
    if len(model.inputs) == 1:
        shape = model.inputs[0].shape or (None,) * 4
        if len(shape) in (3, 4) and shape[-1] == 3 and shape[-3] != 3:
            return "NHWC"
        if len(shape) in (3, 4) and (shape[-3] == 3 or not isinstance(shape[-3], int)):
            return "NCHW"
    takes = ", ".join(map(str, model.inputs)) or "nothing"
    raise ModelError(f"{model.name} is not a style network, which takes one RGB picture. It takes {takes}.")


def _size(model: Model, layout: Layout, wanted: Sequence[float]) -> Size:
    """Networks halve their pictures several times, so a side that is free is made a multiple of 16."""
    shape = model.inputs[0].shape or (None,) * 4
    sides = zip((shape[-1], shape[-2]) if layout == "NCHW" else (shape[-2], shape[-3]), wanted, strict=True)
    width, height = (side if isinstance(side, int) else 16 * max(2, round(free / 16)) for side, free in sides)
    return width, height


def _guess(model: Model, layout: Layout, takes: str | None, gives: str | None) -> tuple[str, str]:
    """Try each input range on a picture of coloured blobs, and keep the one whose result looks most like it."""
    info, fits = model.inputs[0], {}
    blobs = Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8))
    picture = np.asarray(blobs.resize(_size(model, layout, (64, 64)), Image.Resampling.BICUBIC)) / 255
    with Worker(model, "cpu") as worker:
        for trial in [takes] if takes else ["0..255"] if info.dtype == np.uint8 else RANGES:
            values = np.interp(picture if layout == "NHWC" else picture.transpose(2, 0, 1), (0, 1), RANGES[trial])
            worker.schedule((values if len(info.shape or ()) == 3 else values[None]).astype(info.dtype))
            result = _as_picture(model, worker.peek_output().numpy())
            low, high = np.percentile(result, (2, 98))
            found = gives or ("0..255" if high > 8 else "-1..1" if low < -0.3 else "0..1")
            error = np.abs(_coarse(np.interp(result, RANGES[found], (0, 1))) - _coarse(picture)).mean() / 255
            # A network that begins by normalising does as well on any range. Most take what they give.
            fits[trial, found] = error + 0.02 * (trial != found)
    return min(fits, key=fits.__getitem__)


def _as_picture(model: Model, result: NDArray[np.generic]) -> NDArray[np.float64]:
    values: NDArray[np.float64] = np.nan_to_num(result[0] if result.ndim == 4 else result).astype(np.float64)
    if values.ndim != 3 or 3 not in (values.shape[0], values.shape[2]) or sorted(values.shape)[1] < 8:
        raise ModelError(f"{model.name} is not a style network, which gives an RGB picture. It gives {result.shape}.")
    return values.transpose(1, 2, 0) if values.shape[0] == 3 else values


def _coarse(picture: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(Image.fromarray((picture * 255).astype(np.uint8)).resize((8, 8), Image.Resampling.BOX), float)
