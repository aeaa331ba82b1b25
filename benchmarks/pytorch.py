"""Prints the tokens a second of transformers on PyTorch, and of a model's matrix products alone.

Run it as `python -m benchmarks.pytorch MODEL THREADS`. The prompts come on standard input, each
ended by a NUL.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

PROMPTS_PER_BATCH = 8
TOKENS_PER_PRODUCT = 384


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def prompt_speed(model: Any, prompts: list[list[int]]) -> float:
    """Returns tokens a second. Each batch is cut to its shortest prompt, to avoid padding."""
    groups = [
        prompts[start : start + PROMPTS_PER_BATCH]
        for start in range(0, len(prompts), PROMPTS_PER_BATCH)
    ]
    batches = [torch.tensor(list(zip(*group, strict=False))).T.contiguous() for group in groups]
    times = [seconds(partial(model, batch, logits_to_keep=1, use_cache=False)) for batch in batches]
    # The first batch warms the caches.
    return float(sum(batch.numel() for batch in batches[1:]) / sum(times[1:]))


def product_speed(model: Any, kind: Any) -> float:
    """Returns the tokens a second that the matrix products alone would allow.

    It takes the best time for each of one layer's matrices, which stay in the cache, and scales
    that to all layers.
    """
    layers = model.model.layers
    total = 0.0
    multiply = torch._int_mm if kind == torch.int8 else torch.mm
    for matrix in (parameter for parameter in layers[0].parameters() if parameter.dim() == 2):
        weights = (matrix * 100).to(kind)
        inputs = (torch.randn(TOKENS_PER_PRODUCT, matrix.shape[1]) * 20).to(kind)
        layouts = [weights.T, weights.T.contiguous()]
        total += min(
            seconds(partial(multiply, inputs, layout)) for layout in layouts for _ in range(30)
        )
    return TOKENS_PER_PRODUCT / (total * len(layers))


def main() -> None:
    name, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = sys.stdin.read().split("\0")[:-1]
    prompts = sorted((tokenizer.encode(text, add_special_tokens=False) for text in texts), key=len)
    with torch.inference_mode():
        for kind in ("float32", "bfloat16"):
            model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=kind)
            print(f"peer PyTorch {kind}", prompt_speed(model, prompts))
        for kind in ("float32", "bfloat16", "int8"):
            print(f"limit {kind}", product_speed(model, getattr(torch, kind)))


if __name__ == "__main__":
    main()
