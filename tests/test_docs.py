"""The manual's examples run."""

import re
import tomllib
import wave

import numpy as np
import onnx
import pytest

import framefit.engine
import framefit.inference
from support import ROOT, no_display, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    f"{page.stem}-{index}": code
    for page in PAGES
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}

WATCH_THE_SCREEN = """
import moderngl, numpy as np, pygame
frames, flip = [], pygame.display.flip
def watch():
    assert ctx.error == "GL_NO_ERROR"
    frames.append(np.frombuffer(ctx.screen.read((0, 0, 512, 256)), "u1").reshape(256, 512, 3))
    ctx.clear_errors()  # moderngl's own, from reading a window.
    flip()
pygame.display.flip = watch
"""
CHECK_THE_SCREEN = """
import sys
assert "framefit.engine" not in sys.modules and worker.backend == "gpu"
host = np.frombuffer(target.read(), "u1").reshape(256, 256, 3).astype(int)
assert len(np.unique(host.reshape(-1, 3), axis=0)) > 1000 and np.abs(frames[-1][:, :256] - host).max() <= 1
assert 0.5 < np.corrcoef(frames[-1][:, 256:].ravel(), host.ravel())[0, 1] < 0.99
"""


@pytest.mark.parametrize(
    "name", [name for name in EXAMPLES if name not in ("own-loop-0", "sound-1", "language-models-0")]
)
def test_example(name, display):
    assert run_python("-c", EXAMPLES[name], env=display).stderr == ""


def test_the_voice_detector_says_when_speech_starts_and_stops(tmp_path):
    """A stand-in has Silero's inputs and outputs. After 20 windows it takes a loud one for speech."""
    text = """<ir_version: 8, opset_import: ["": 16]>
    g (float[B,T] input, float[2,B,128] state, int64 sr) => (float[B,1] output, float[2,B,128] stateN) {
        one = Constant<value_float=1.0>()  twenty = Constant<value_float=20.0>()  stateN = Add(state, one)
        runs = ReduceMax<keepdims=0>(stateN)  late = Greater(runs, twenty)  gain = Cast<to=1>(late)
        peak = ReduceMax<axes=[1]>(input)  output = Mul(peak, gain) }"""
    (folder := tmp_path / "silero_vad" / "data").mkdir(parents=True)
    onnx.save(onnx.parser.parse_model(text), folder / "silero_vad.onnx")
    with wave.open(str(tmp_path / "speech.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(np.repeat(np.int16([30_000, 0, 30_000, 0]), 8000).tobytes())
    assert len(EXAMPLES["sound-1"].splitlines()) <= 20
    said = run_python("-c", EXAMPLES["sound-1"], cwd=tmp_path).stdout
    assert said.splitlines() == ["1.02 s: speech", "1.54 s: silence"]


def test_the_mouth_opens_with_loudness_or_says_that_there_is_no_microphone(tmp_path):
    (tmp_path / "air.raw").write_bytes(np.full(400_000, -0.25, np.float32).tobytes())
    waiting = "while not ({}): app.run(1)\n    print({})"
    for driver, value, expected in [
        ("disk", "app.scene.find_component(Mouth).loudness", "0.25"),
        ("absent", "getattr(app.scene.find_component(ScreenText), 'text', '')", "No microphone can be opened"),
    ]:
        program = EXAMPLES["sound-0"].replace("App()", "App('headless')")
        program = program.replace("app.run(frames=60)", waiting.format(value, value))
        devices = {"SDL_AUDIODRIVER": driver, "SDL_DISKAUDIOFILEIN": "air.raw"}
        assert run_python("-c", program, env=no_display() | devices, cwd=tmp_path).stdout.startswith(expected)


def test_the_language_model_continues_its_text(tmp_path):
    """A stand-in has distilgpt2's inputs and outputs. It says the word whose number is the length of its cache."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    text = """<ir_version: 8, opset_import: ["": 16]>
    g (int64[1,N] input_ids, float[1,12,P,64] past, int64[1,T] attention_mask, int64[1,N] position_ids)
        => (float[1,65] logits, float[1,12,T,64] present)
        <int64[4] row = {1, 12, 1, 64}, int64 words = {65}, float[2] marks = {0, 1}> {
        new = ConstantOfShape(row)  present = Concat<axis=2>(past, new)
        length = Shape<start=2, end=3>(present)  logits = OneHot(length, words, marks) }"""
    (tmp_path / "gpt").mkdir()
    onnx.save(onnx.parser.parse_model(text), tmp_path / "gpt/model.onnx")
    words = ["The", "keeper", "said", *(f"w{number}" for number in range(3, 65))]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "The"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(tmp_path / "gpt/tokenizer.json")
    assert run_python("-c", EXAMPLES["language-models-0"], cwd=tmp_path).stdout.split() == words


def test_a_plain_pygame_loop_gets_results_and_its_drawing_is_unharmed(display):
    assert run_python("-c", WATCH_THE_SCREEN + EXAMPLES["own-loop-0"] + CHECK_THE_SCREEN, env=display).stderr == ""


def test_a_pygame_program_with_no_gl_of_its_own_keeps_its_window(display):
    script = """
import pygame
from framefit.inference import Tensor, surface_to_tensor, tensor_to_surface
screen, tensor = pygame.display.set_mode((32, 32)), Tensor.zeros((3, 8, 8), backend="gpu")
for color in ("red", "blue"):
    screen.fill(color)
    pygame.display.flip()
    surface_to_tensor(screen, tensor)
    screen.fill("black")
    tensor_to_surface(tensor, screen)
    assert screen.get_at((3, 3)) == pygame.Color(color)
"""
    assert run_python("-c", script, env=display).stderr == ""


def test_the_install_that_keeps_pygame_lists_every_other_dependency():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = " ".join(each.partition(">")[0] for each in needed if not (each.startswith("pygame") or ";" in each))
    page = (ROOT / "docs/own-loop.md").read_text(encoding="utf-8")
    assert f"pip install {names}\n" in page
    assert all(f"pip install {each.partition(';')[0]}  # On " in page for each in needed if ";" in each)


@pytest.mark.parametrize("package", [framefit.engine, framefit.inference], ids=lambda package: package.__name__)
def test_the_api_page_lists_just_what_is_exported(package):
    section = (ROOT / "docs/api.md").read_text(encoding="utf-8").split(f"## {package.__name__}\n")[1].split("\n## ")[0]
    assert sorted(re.findall(r"`(\w+)`", section)) == sorted(package.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text(encoding="utf-8"))
    assert sorted(listed) == [page.name for page in PAGES[1:]]
