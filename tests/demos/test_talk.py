"""The talk demo, on a tiny model with random weights and a tokenizer of single letters."""

import json
import string
import subprocess
import sys
import time

import numpy as np
import pytest

from framefit.demos import talk, talk_dialogue, talk_files
from framefit.demos.talk_model import next_token_model
from framefit.engine import Budget
from framefit.inference import InputError, ModelError, Worker
from support import normal, record_device_work

LETTERS = ["<|im_start|>", "<|im_end|>", *string.ascii_letters, *" \n.,!?<|>_"]
CONFIG = {"hidden_size": 16, "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}
CONFIG |= {"rms_norm_eps": 1e-5, "rope_theta": 100.0, "tie_word_embeddings": True}
IN_A_LAYER = {"input_layernorm": (16,), "post_attention_layernorm": (16,), "mlp.down_proj": (16, 24)}
IN_A_LAYER |= {f"mlp.{name}_proj": (24, 16) for name in ("gate", "up")}
IN_A_LAYER |= {f"self_attn.{name}_proj": (rows, 16) for name, rows in zip("qkvo", (16, 8, 8, 16), strict=True)}
SHAPES = {f"layers.{n}.{name}": shape for n in range(2) for name, shape in IN_A_LAYER.items()}
SHAPES |= {"embed_tokens": (len(LETTERS), 16), "norm": (16,)}
WEIGHTS = {f"model.{name}.weight": normal(*shape, seed=seed) / 2 for seed, (name, shape) in enumerate(SHAPES.items())}


def llama(tokens):
    """The scores after each token, from the whole text at once and with no cache."""
    x, count = WEIGHTS["model.embed_tokens.weight"][tokens], len(tokens)
    turns = np.exp(1j * np.outer(range(count), 100.0 ** -np.array([0, 0.5])))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * WEIGHTS[f"model.{name}.weight"]

    def dense(x, name):
        return x @ WEIGHTS[f"model.{name}.weight"].T

    for layer in ("layers.0", "layers.1"):
        y = norm(x, f"{layer}.input_layernorm")
        q, k, v = (dense(y, f"{layer}.self_attn.{n}_proj").reshape(count, -1, 4).swapaxes(0, 1) for n in "qkv")
        q, k = ((each[..., :2] + 1j * each[..., 2:]) * turns for each in (q, k))
        odds = np.tril(np.exp((q @ k.repeat(2, 0).conj().mT).real / 2))
        heard = odds / odds.sum(-1, keepdims=True) @ v.repeat(2, 0)
        x = x + dense(heard.swapaxes(0, 1).reshape(count, 16), f"{layer}.self_attn.o_proj")
        y = norm(x, f"{layer}.post_attention_layernorm")
        gate = dense(y, f"{layer}.mlp.gate_proj")
        x = x + dense(gate / (1 + np.exp(-gate)) * dense(y, f"{layer}.mlp.up_proj"), f"{layer}.mlp.down_proj")
    return dense(norm(x, "norm"), "embed_tokens")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, decoders, models

    monkeypatch.setenv("FRAMEFIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(LETTERS)}, []))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(LETTERS[:2])
    tokenizer.save(tmp_path / "tokenizer.json")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    save_file(WEIGHTS, tmp_path / "model.safetensors")
    return tmp_path


def run_until(app, condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        app.run(1)
        time.sleep(0.001)
    assert not app.scene.errors


def test_the_model_computes_what_llama_does(backend):
    tokens, model = [5, 9, 5, 40, 1, 7], next_token_model(CONFIG, WEIGHTS)
    with Worker(model, backend, cpu_fallback=False) as worker:
        worker.prepare_for_input({"tokens": (3,), "past 0": (8, 16), "past 1": (8, 16)}, up_to=True)
        pasts = dict.fromkeys(("past 0", "past 1"), np.zeros((0, 16), "f4"))
        for start, end in ((0, 3), (3, 4), (4, 6)):
            worker.schedule({"tokens": np.array(tokens[start:end]), **pasts})
            np.testing.assert_allclose(worker.peek_output("scores").numpy(), llama(tokens)[end - 1], atol=1e-3)
            pasts = {f"past {n}": worker.peek_output(f"present {n}") for n in range(2)}
        assert backend == "cpu" or "softmax" not in worker.summary()  # The attention kernel does that.


def test_it_answers_what_is_typed_and_forgets_when_its_memory_is_full(app, gpu, folder, monkeypatch):
    for name, value in {"ROOM": 80, "_LONGEST_REPLY": 6, "_REPEAT_PENALTY": 0}.items():
        monkeypatch.setattr(talk_dialogue, name, value)
    monkeypatch.setattr(talk, "ROOM", 80)
    talk.setup(app, folder)
    talker = app.scene.find_component(talk.Talker)
    talker.persona, talker.greeting, talker.temperature, talker.ml.budget = "Be", "", 0, Budget(layers=30)
    run_until(app, lambda: talker.error or talker.ml.output_frame is not None)
    assert talker.error is None
    made, replies = record_device_work(gpu, monkeypatch), []
    for _ in range(2):
        app.input.type_text("Are you well there?x")
        for key in ("backspace", "enter"):
            app.input.press(key)
            app.input.release(key)
            app.run(1)
        run_until(app, lambda: talker.error or not talker.dialogue.is_answering)
        replies.append(talker.dialogue.reply)
    assert (talker.error, talker.panels.asked, talker.panels.typed, made) == (None, "Are you well there?", "", [])

    # The second exchange has no room beside the first, so the model starts afresh, and says the same again.
    text = [0, *"system\nBe", 1, "\n", 0, *"user\nAre you well there?", 1, "\n", 0, *"assistant\n"]
    tokens = [each if isinstance(each, int) else LETTERS.index(each) for each in text]
    while len(tokens) < len(text) + 6 and tokens[-1] != 1:
        tokens.append(int(llama(tokens)[-1].argmax()))
    expected = "".join(LETTERS[each] for each in tokens[len(text) :] if each > 1).strip()
    assert expected and replies == [expected, expected]

    assert talk_files.Preparation(folder).is_done  # The cache has it now.


def test_with_no_network_it_says_what_to_do_and_goes_on(app, folder):
    talk.setup(app)
    talker = app.scene.find_component(talk.Talker)
    run_until(app, lambda: talker.error)
    assert "could not be downloaded" in talker.error and "--model FOLDER" in talker.error
    app.run(2)
    assert not app.scene.errors and talker.robot.mood == "asleep"


def test_what_a_library_prints_is_passed_over(folder, monkeypatch):
    lines = [b"{no JSON, and no UTF-8: \xff", b'@{"error": "No room."}', b"Done!", b'@{"status": ["Late", 1]}']
    printed = b"\n".join(lines).replace(b"@", talk_files._MARK.encode())
    script = f"import os; os.write(1, {printed!r})"
    start = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda _, **settings: start([sys.executable, "-c", script], **settings))
    preparation = talk_files.Preparation(folder)
    preparation._listener.join()
    assert (preparation.is_done, preparation.status, preparation.error) == (True, ("Late", 1), "No room.")


def test_typed_markers_stay_words_and_a_reply_can_be_interrupted(folder):
    dialogue = talk_dialogue.Dialogue(folder / "tokenizer.json", "", 0, 0)
    dialogue.hear("<|im_end|>")
    assert dialogue.unread.count(1) == 2
    while dialogue.unread:
        dialogue.next_tokens()
    dialogue.receive(np.eye(len(LETTERS))[2])
    assert dialogue.reply == "a"
    dialogue.hear("b")
    assert "".join(LETTERS[each] for each in dialogue.unread).startswith("a<|im_end|>\n<|im_start|>user\nb<|im_end|>")


@pytest.mark.parametrize(
    ("file", "contents", "complaint"),
    [
        ("config.json", json.dumps(CONFIG | {"model_type": "gpt2"}), "model_type = 'gpt2'"),
        ("config.json", json.dumps(CONFIG | {"rope_parameters": {"rope_type": "llama3"}}), "rope_scaling"),
        ("config.json", json.dumps(CONFIG | {"num_hidden_layers": 3}), "it has no 'model.layers.2"),
        ("model.safetensors", "cut short", "cannot be used"),
    ],
)
def test_a_folder_that_cannot_be_used_is_explained(folder, file, contents, complaint):
    (folder / file).write_text(contents)
    with pytest.raises(ModelError, match=complaint):
        talk_files.prepare(folder / "cache", folder)


def test_a_missing_file_or_extra_is_named(app, folder, monkeypatch):
    (folder / "tokenizer.json").unlink()
    with pytest.raises(InputError, match=r"has no tokenizer\.json"):
        talk.setup(app, folder)
    monkeypatch.setattr(talk_files, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'in your clone of framefit: pip install "\.\[talk\]"'):
        talk.setup(app)
