"""Writes a checkpoint with random weights and a token for each byte.

It says nothing sensible, but takes the real path through llama.cpp, and is fast enough for hundreds
of runs.
"""

import json
import random
import struct
from math import prod
from pathlib import Path

WIDTH = 32
SPECIAL = ["<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def byte_tokens() -> list[str]:
    """Returns the printable character that byte-level BPE uses for each byte."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    return [chr(code) for code in [*plain, *range(256, 512 - len(plain))]]


def write(folder: Path) -> Path:
    tokens = [*byte_tokens(), "th", *SPECIAL]
    files = {
        "config.json": {
            "model_type": "llama",
            "architectures": ["LlamaForCausalLM"],
            "vocab_size": len(tokens),
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "max_position_embeddings": 2048,
            "rms_norm_eps": 1e-5,
        },
        "tokenizer.json": {
            "model": {
                "type": "BPE",
                "vocab": {token: number for number, token in enumerate(tokens)},
                "merges": ["t h"],
            },
            "added_tokens": [
                {"id": tokens.index(token), "content": token, "special": True} for token in SPECIAL
            ],
            "normalizer": None,
            "pre_tokenizer": {"type": "ByteLevel"},
            "post_processor": None,
        },
        "tokenizer_config.json": {"chat_template": TEMPLATE, "eos_token": SPECIAL[1]},
    }
    folder.mkdir(parents=True)
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents))

    shapes = {"embed_tokens": [len(tokens), WIDTH], "norm": [WIDTH]}
    shapes |= {f"layers.0.{name}_layernorm": [WIDTH] for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": [WIDTH, WIDTH] for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": [WIDTH, WIDTH] for name in ("gate", "up", "down")}
    header = {}
    data = b""
    rng = random.Random(1)
    for name, shape in shapes.items():
        values = [rng.gauss(0, 0.3) for _ in range(prod(shape))]
        span = [len(data), len(data) + 4 * len(values)]
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": span}
        data += struct.pack(f"<{len(values)}f", *values)
    index = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(index)) + index + data)
    return folder
