"""From the primaries and the curve that a file is tagged with to sRGB. The tags' numbers are those of ITU-T H.273."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from framefit.engine.rendering.color import srgb_of
from framefit.engine.sources.files import Warner

Floats = NDArray[np.floating]

BT709, UNTAGGED, BT2020 = 1, 2, 9
LINEAR, PQ, HLG = 8, 16, 18
USUAL_PEAK_NITS = 1000.0
_WHITE_NITS = 203.0  # HDR's reference white, in ITU-R BT.2408.
_KNEE = 0.5  # Light up to this share of white is shown as it is.
_D65, _ILLUMINANT_C = (0.3127, 0.3290), (0.310, 0.316)
_P3 = (0.680, 0.320), (0.265, 0.690), (0.150, 0.060)
# Red, green, blue and white. The primaries of standard definition are close to BT.709's, and are taken for them.
_PRIMARIES = {
    BT709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060), _D65),
    4: ((0.67, 0.33), (0.21, 0.71), (0.14, 0.08), _ILLUMINANT_C),
    8: ((0.681, 0.319), (0.243, 0.692), (0.145, 0.049), _ILLUMINANT_C),
    BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046), _D65),
    11: (*_P3, (0.314, 0.351)),
    12: (*_P3, _D65),
}
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_DECADES = {9: 2.0, 10: 2.5}  # Of the two logarithmic curves.


@dataclass(frozen=True)
class ColorSpace:
    primaries: int = BT709
    curve: int = BT709  # It stands for every curve that a screen shows as it is, and is taken for sRGB's.

    @staticmethod
    def tagged(primaries: int, curve: int) -> "ColorSpace":
        if primaries not in _PRIMARIES:
            primaries = BT2020 if primaries == UNTAGGED and curve in (PQ, HLG) else BT709
        return ColorSpace(primaries, curve if curve in (LINEAR, PQ, HLG, *_DECADES) else BT709)

    def light(self, signal: Floats, peak_nits: float = USUAL_PEAK_NITS) -> Floats:
        """Linear sRGB, of RGB from 0 to 1 on the last axis. Colours that sRGB lacks come out below 0 or above 1."""
        matrix = np.linalg.solve(_to_cones(BT709), _to_cones(self.primaries)).astype(signal.dtype)
        light: Floats = np.einsum("...j,ij->...i", self._decoded(signal), matrix)
        if self.curve in (PQ, HLG):
            return _rolled_off(light, (peak_nits if self.curve == PQ else USUAL_PEAK_NITS) / _WHITE_NITS)
        return light

    def _decoded(self, signal: Floats) -> Floats:
        """White is 1. The HDR curves are those of ITU-R BT.2100, with HLG as on a screen of 1,000 nits."""
        if self.curve == PQ:
            power = signal ** (32 / 2523)
            ratio = np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)
            return np.asarray(ratio ** (8192 / 1305) * (10_000 / _WHITE_NITS))
        if self.curve == HLG:
            upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
            scene = np.where(signal <= 0.5, signal**2 / 3, upper)
            luminance = 0.2627 * scene[..., :1] + 0.6780 * scene[..., 1:2] + 0.0593 * scene[..., 2:]
            return np.asarray(scene * luminance**0.2 * (USUAL_PEAK_NITS / _WHITE_NITS))
        if self.curve in _DECADES:
            return np.where(signal > 0, 10 ** ((signal - 1) * _DECADES[self.curve]), 0)
        return signal if self.curve == LINEAR else from_srgb(signal)


SRGB = ColorSpace()


def from_srgb(signal: Floats) -> Floats:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def to_srgb_bytes(light: Floats) -> NDArray[np.uint8]:
    return np.asarray(srgb_of(light) * 255 + 0.5, np.uint8)


def through_profile(picture: Image.Image, profile: bytes, warn: Warner) -> Image.Image:
    """In RGBA and sRGB, from an ICC profile. Viewers show a picture whose profile is broken, too."""
    space = profile[16:20]
    mode = {b"GRAY": "L", b"CMYK": "CMYK"}.get(space, "RGB")
    shown = picture.convert("RGBA")
    is_grey = picture.mode in ("1", "L", "LA")
    if (mode == "CMYK") != (picture.mode == "CMYK") or (mode == "L" and not is_grey):
        warn("has a colour profile for another kind of picture, which is ignored.")
        return shown
    try:
        source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
        if mode == "RGB":
            ImageCms.profileToProfile(shown, source, target, inPlace=True)
            return shown
        srgb = ImageCms.profileToProfile(picture.convert(mode), source, target, outputMode="RGB")
    except ImageCms.PyCMSError:
        warn("has a colour profile that cannot be read, so it is taken for sRGB.")
        return shown
    assert srgb is not None
    srgb.putalpha(shown.getchannel("A"))
    return srgb


def _to_cones(primaries: int) -> Floats:
    """From linear RGB to the eye's responses, as shares of those to white. So white stays white."""
    points = np.array([(x / y, 1, (1 - x - y) / y) for x, y in _PRIMARIES[primaries]]).T
    colors, white = points[:, :3], points[:, 3]
    return np.asarray(_BRADFORD @ (colors * np.linalg.solve(colors, white)) / (_BRADFORD @ white)[:, None])


def _rolled_off(light: Floats, peak: float) -> Floats:
    """Reinhard's curve from the knee up, which brings `peak` to 1. A pixel's channels keep their ratios."""
    brightest = np.maximum(np.maximum(light[..., :1], light[..., 1:2]), np.maximum(light[..., 2:], _KNEE))
    top = (max(peak, 1) - _KNEE) / (1 - _KNEE)
    over = np.minimum((brightest - _KNEE) / (1 - _KNEE), top)
    return np.asarray(light * ((_KNEE + (1 - _KNEE) * over * (1 + over / top**2) / (1 + over)) / brightest))
