import re

import numpy as np
import onnx
from PIL import Image

from support import ROOT, ints, make_proto, run_python


def test_the_manuals_script_blurs_only_the_background(tmp_path):
    (script,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/own-model.md").read_text(encoding="utf-8"), re.DOTALL)
    assert len(script.splitlines()) < 40
    # Its subject is whatever is red, which here is the top half.
    red = make_proto("y = Slice(x, a, b, c)", {"x": (1, 18, 32, 3)}, {"a": ints(0), "b": ints(1), "c": ints(3)})
    onnx.save(red, tmp_path / "m.onnx")
    picture = np.random.default_rng(0).integers(0, 256, (90, 70, 3), np.uint8)
    picture[:45, :, 0], picture[45:, :, 0] = 255, 0
    Image.fromarray(picture).save(tmp_path / "in.png")
    run_python("-c", script, "m.onnx", "in.png", "out.png", cwd=tmp_path)
    result = np.asarray(Image.open(tmp_path / "out.png"))
    assert (result[:35] == picture[:35]).all()
    assert result[55:75, 12:-12, 1].std() < picture[55:, :, 1].std() / 5
