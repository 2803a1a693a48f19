"""Saying what a file is, when it is not an ONNX model."""

from pathlib import PurePath

_PYTORCH = "a PyTorch checkpoint. Load it in PyTorch, and export it with torch.onnx.export"
_KERAS = "a TensorFlow or Keras model. Convert it with python -m tf2onnx.convert"
_UNITY = "in Unity's own format, which cannot be converted back. Use the .onnx file that it was made from"
_WEIGHTS = "a file of weights with no graph. Export the model that uses them with torch.onnx.export"
_ORT = (
    "in ONNX Runtime's own format, which cannot be converted back. Use the .onnx file that it was made from, or have "
    "ONNX Runtime save that again under a name that ends in .onnx"
)
_BY_MARK = {b"ORTM": _ORT}  # What a FlatBuffer says it is, after its first four bytes.
_BY_SUFFIX = {
    **dict.fromkeys((".pt", ".pth", ".ckpt"), _PYTORCH),
    **dict.fromkeys((".h5", ".keras", ".pb"), _KERAS),
    **dict.fromkeys((".sentis", ".nn"), _UNITY),
    ".ort": _ORT,
    ".safetensors": _WEIGHTS,
}

HEAD_BYTES = 256


def download_fault(head: bytes) -> str | None:
    """What a download leaves in place of the file that was meant."""
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the file itself. Fetch that with git lfs pull"
    if text.startswith((b"<!doctype", b"<html", b"<?xml", b"<head", b"<!--")):
        return "is an HTML or XML page. Download the raw file, not the page that shows it"
    return None


def why_no_model(name: str, head: bytes, cut_short: bool) -> str:
    """The rest of a sentence about a file that did not parse, or held no graph. `head` is its first bytes."""
    if not head:
        return "is empty"
    if fault := download_fault(head):
        return fault
    if PurePath(name).suffix.lower() == ".tflite" and not head.startswith(b"PK\x03\x04"):
        return "is not a TensorFlow Lite model, or its start is damaged"
    other = _BY_MARK.get(head[4:8]) or _BY_SUFFIX.get(PurePath(name).suffix.lower())
    if other is None and head.startswith(b"PK\x03\x04"):
        other = _PYTORCH if b"data.pkl" in head else "a zip archive. Unpack it"
    if other is not None:
        return f"is not an ONNX model: it is {other}"
    if head.startswith(b"\x08"):  # The version of the format, which every writer puts first.
        return "is cut short or damaged. Download or export it again" if cut_short else "holds no graph with outputs"
    return "is not an ONNX model"
