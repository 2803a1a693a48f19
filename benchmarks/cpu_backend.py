"""The CPU backend beside ONNX Runtime's, array in to array out, at 256×256."""

import numpy as np
import onnxruntime

from framefit.inference import Worker, load_model
from framefit.inference.measuring.timing import alternate
from measuring import chosen_model, parser_with_model, picture


def main() -> None:
    proto, image = chosen_model(parser_with_model(__doc__).parse_args()), picture(256, 256)
    session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    with Worker(load_model(proto), "cpu") as worker:
        contenders = {
            "framefit": lambda: worker.schedule(image).peek_output().numpy(),
            "ONNX Runtime": lambda: session.run(None, {worker.model.inputs[0].name: image})[0],
        }
        ours, theirs = (work() for work in contenders.values())
        # Both keep their threads spinning for a while after a run, which would slow whichever came next.
        seconds = alternate(contenders, rounds=15, pause=0.3)
    for name, each in seconds.items():
        print(f"{name:13}{each * 1e3:7.1f} ms")
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    print(f"{seconds['framefit'] / seconds['ONNX Runtime']:.2f}× ONNX Runtime's time, relative error {error:.0e}")


if __name__ == "__main__":
    main()
