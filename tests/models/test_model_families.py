"""Tests tiny random models of the architectures that take other paths through the prefix tree."""

import json
import subprocess

import gguf
import numpy as np
import pytest
from conftest import POPULACE

from benchmarks import tiny_model

WIDTH = 64
HEAD = 16
TOKENS = [*tiny_model.byte_tokens(), "th", *tiny_model.SPECIAL]
VECTOR = (WIDTH,)
SQUARE = (WIDTH, WIDTH)
ATTENTION = {f"attn_{name}.weight": SQUARE for name in ("q", "output")} | {
    f"attn_{name}.weight": (2 * HEAD, WIDTH) for name in "kv"
}
NORMS = {"attn_norm.weight": VECTOR, "ffn_norm.weight": VECTOR}
DENSE = NORMS | {f"ffn_{name}.weight": SQUARE for name in ("gate", "up", "down")}
EXPERTS = {f"ffn_{name}_exps.weight": (4, *SQUARE) for name in ("gate", "up", "down")}
CONVOLUTION = {
    "shortconv.conv.weight": (WIDTH, 3),
    "shortconv.in_proj.weight": (3 * WIDTH, WIDTH),
    "shortconv.out_proj.weight": SQUARE,
}
MAMBA = {
    "attn_norm.weight": VECTOR,
    "ssm_in.weight": (4 * WIDTH, WIDTH),
    "ssm_conv1d.weight": (2 * WIDTH, 4),
    "ssm_conv1d.bias": (2 * WIDTH,),
    "ssm_x.weight": (4 + 2 * 16, 2 * WIDTH),
    "ssm_dt.weight": (2 * WIDTH, 4),
    "ssm_dt.bias": (2 * WIDTH,),
    "ssm_a": (2 * WIDTH, 16),
    "ssm_d": (2 * WIDTH,),
    "ssm_out.weight": (WIDTH, 2 * WIDTH),
}
POST_NORMS = {"post_attention_norm.weight": VECTOR, "post_ffw_norm.weight": VECTOR}
HEAD_NORMS = {"attn_q_norm.weight": (HEAD,), "attn_k_norm.weight": (HEAD,)}
# Each family has its architecture, its settings and its layers.
FAMILIES = {
    "recurrent": (
        "mamba",
        {"ssm.conv_kernel": 4, "ssm.inner_size": 2 * WIDTH, "ssm.state_size": 16}
        | {"ssm.time_step_rank": 4, "attention.head_count": 0, "attention.head_count_kv": 0},
        [MAMBA] * 2,
    ),
    "hybrid": (
        "lfm2",
        {"shortconv.l_cache": 3, "attention.head_count_kv": [0, 2]},
        [DENSE | CONVOLUTION, DENSE | ATTENTION | HEAD_NORMS],
    ),
    "window": ("gemma2", {"attention.sliding_window": 24}, [DENSE | ATTENTION | POST_NORMS] * 2),
    "experts": (
        "llama",
        {"expert_count": 4, "expert_used_count": 2},
        [NORMS | ATTENTION | EXPERTS | {"ffn_gate_inp.weight": (4, WIDTH)}] * 2,
    ),
}
PROMPTS = [
    {"system": "A town.", "user": f"You are number {person}. " * 4, "begun": f"{cue}I will"}
    for person in range(30)
    for cue in ("", "I am tired. ", "I am tidy. ")
]


def write(family, path):
    architecture, settings, layers = FAMILIES[family]
    writer = gguf.GGUFWriter(path, architecture)
    usual = {"context_length": 512, "embedding_length": WIDTH, "feed_forward_length": WIDTH}
    usual |= {"block_count": 2, "attention.head_count": 4, "attention.head_count_kv": 2}
    for key, value in (usual | settings).items():
        add = writer.add_array if isinstance(value, list) else writer.add_uint32
        add(f"{architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(TOKENS)
    writer.add_token_types([3 if token in tiny_model.SPECIAL else 1 for token in TOKENS])
    writer.add_token_merges(["t h"])
    writer.add_eos_token_id(len(TOKENS) - 1)
    writer.add_chat_template(tiny_model.TEMPLATE)
    last_norm = "token_embd_norm" if architecture == "lfm2" else "output_norm"
    shapes = {"token_embd.weight": (len(TOKENS), WIDTH), f"{last_norm}.weight": VECTOR}
    shapes |= {
        f"blk.{at}.{name}": shape for at, own in enumerate(layers) for name, shape in own.items()
    }
    random = np.random.default_rng(1)
    for name, shape in shapes.items():
        values = random.normal("norm" in name, 0.2, shape).astype(np.float32)
        writer.add_tensor(name, -abs(values) if name.endswith("ssm_a") else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture(scope="module", params=FAMILIES)
def model(request, tmp_path_factory):
    return write(request.param, tmp_path_factory.mktemp("model") / f"{request.param}.gguf")


def inspect(model, rounds):
    lines = "".join(json.dumps(requests) + "\n" for requests in rounds)
    printed = subprocess.check_output(
        [POPULACE.parent / "examples/inspect", model], input=lines.encode()
    )
    return [json.loads(line) for line in printed.splitlines()]


def test_a_tree_reads_shared_text_once_and_scores_as_whole_texts_do(model):
    options = [" rest", " read", " run", " go out"]
    requests = [{**prompt, "options": options} for prompt in PROMPTS]
    tree, again = inspect(model, [requests, requests])
    singles = [[{**prompt, "options": [option]}] for prompt in PROMPTS[::7] for option in options]
    alone = [results[0]["logprobs"][0] for results in inspect(model, singles)]
    assert [score for result in tree[::7] for score in result["logprobs"]] == alone
    assert [result["logprobs"] for result in again] == [result["logprobs"] for result in tree]
    # The tree evaluates fewer tokens than reading each prompt just once, with none of its options.
    first = tree[0]["evaluated"]
    assert first < sum(len(result["tokens"]) for result in tree) * 2 / 3
    is_cached = again[0]["evaluated"] - first < first / 2
    assert is_cached == (model.stem in ("window", "experts"))


def test_texts_that_join_a_batch_under_way_are_as_they_would_be_alone(model):
    requests = [{**prompt, "seed": seed} for seed, prompt in enumerate(PROMPTS)]
    together, *alone = inspect(model, [requests, *([request] for request in requests)])
    assert together == [results[0] for results in alone]
    assert len({len(result["text"]) for result in together}) > 5
