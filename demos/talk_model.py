"""A language model of the Llama family, put together from its weights with the functional API."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from framefit.inference import FunctionalGraph, Model, ModelError
from framefit.inference import functional as F

# What this code computes. A model whose config.json says otherwise would talk nonsense.
_ASSUMED = {
    "model_type": "llama",
    "hidden_act": "silu",
    "rope_scaling": None,
    "attention_bias": False,
    "mlp_bias": False,
}


def next_token_model(config: Mapping[str, Any], weights: Mapping[str, np.ndarray]) -> Model:
    """From a few `tokens` and each layer's `past N`, to the `scores` of the next token and each layer's `present N`.

    A cache has a row for each token so far, which holds its keys and then its values.
    """
    rope = config.get("rope_parameters") or config
    given = _ASSUMED | dict(config) | ({"rope_scaling": rope} if rope.get("rope_type", "default") != "default" else {})
    for name, assumed in _ASSUMED.items():
        if given[name] != assumed:
            raise ModelError(f"Its config.json has {name} = {given[name]!r}, and this demo needs {assumed!r}.")
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    shared, width = config.get("num_key_value_heads", heads), config.get("head_dim") or hidden // heads
    graph = FunctionalGraph()
    tokens = graph.add_input("tokens", ("new",), np.int64)
    pasts = [graph.add_input(f"past {n}", ("old", 2 * shared * width)) for n in range(config["num_hidden_layers"])]

    def weight(*names: str) -> np.ndarray:
        return np.concatenate([weights[f"{name}.weight"] for name in names]).astype(np.float32)

    def normalized(x: Any, name: str) -> Any:
        return F.rms_norm(x, hidden, weight(name), config["rms_norm_eps"])

    # Rotary positions turn each number of a query or a key together with the one half a head away. Values stay.
    places = np.arange((heads + 2 * shared) * width)
    partners = places - places % width + (places + width // 2) % width
    speeds = rope.get("rope_theta", 10_000.0) ** (-2 * (places % (width // 2)) / width)
    speeds *= np.where(partners > places, -1, 1) * (places < (heads + shared) * width)
    old = F.size(pasts[0], 0)
    positions = F.arange(old, total := old + F.size(tokens, 0))
    angles, is_seen = positions[:, None] * speeds.astype(np.float32), F.arange(total) <= positions[:, None, None, None]
    cos, sin = F.cos(angles), F.sin(angles)

    x, presents = F.embedding(tokens, weight("model.embed_tokens")), []
    for index, past in enumerate(pasts):
        layer, attention = f"model.layers.{index}", f"model.layers.{index}.self_attn"
        new = normalized(x, f"{layer}.input_layernorm") @ weight(*(f"{attention}.{n}_proj" for n in "qkv")).T
        new = new * cos + F.index_select(new, 1, partners) * sin
        presents.append(F.cat([past, new[:, heads * width :]]))
        keys, values = F.unbind(presents[-1].unflatten(1, (2, shared, width)).permute(1, 2, 0, 3))
        queries = new[:, : heads * width].unflatten(1, (shared, heads // shared, width))
        x = (
            x
            + F.scaled_dot_product_attention(queries, keys, values, is_seen).flatten(1)
            @ weight(f"{attention}.o_proj").T
        )
        y = normalized(x, f"{layer}.post_attention_layernorm")
        y = F.silu(y @ weight(f"{layer}.mlp.gate_proj").T) * (y @ weight(f"{layer}.mlp.up_proj").T)
        x = x + y @ weight(f"{layer}.mlp.down_proj").T
    head = "model.embed_tokens" if config.get("tie_word_embeddings") else "lm_head"
    graph.add_output(normalized(x[-1], "model.norm") @ weight(head).T, "scores")
    for index, present in enumerate(presents):
        graph.add_output(present, f"present {index}")
    return graph.compile(name="the language model")
