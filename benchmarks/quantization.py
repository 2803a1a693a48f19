"""The size of a style network's quantised files, and how far their pictures are from the original's."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from framefit.inference import Model, Worker, load_model, quantize_weights, save_model
from measuring import chosen_model, parser_with_model

SCREENSHOT = Path(__file__).parent.parent / "docs/style.png"


def styled(model: Model, image: np.ndarray) -> np.ndarray:
    with Worker(model, "cpu") as worker:
        return worker.schedule(image).peek_output().numpy()


def file_size(model: Model) -> int:
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, Path(folder) / "model.onnx")
        return sum(each.stat().st_size for each in Path(folder).iterdir())


def main() -> None:
    model = load_model(chosen_model(parser_with_model(__doc__).parse_args()))
    pixels = np.asarray(Image.open(SCREENSHOT).convert("RGB").resize((320, 180)), np.float32)
    image = pixels.transpose(2, 0, 1)[None] / 255
    exact, whole = styled(model, image), file_size(model)
    print(f"float32  {whole:>9,} bytes")
    for dtype in ("float16", "uint8"):
        small = quantize_weights(model, dtype)
        error, size = np.abs(styled(small, image) - exact) / np.ptp(exact), file_size(small)
        print(f"{dtype:8} {size:>9,} bytes, {size / whole:.1%}. Of the output's range, the error's", end=" ")
        print(f"mean is {error.mean():.3%} and its largest {error.max():.3%}")


if __name__ == "__main__":
    main()
