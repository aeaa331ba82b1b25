"""Compares converted models with their checkpoints as transformers runs them.

It needs torch and transformers, and `cargo build --release --example inspect`.

    python scripts/check_conversion.py HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0
    python scripts/check_conversion.py --families

A model's tokens must equal its own tokenizer's. Its log-probabilities must be near transformers',
and its scores in one prefix tree equal to those of each prompt alone. `--families` checks every
supported architecture and tokenizer, on tiny random checkpoints made here.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

ROOT = Path(__file__).resolve().parent.parent
OPTIONS = [" work", " rest", " socialize", " exercise", " read", " go for a long walk"]
PEOPLE = [
    "You are Maya, a nurse aged 34 who wants to see the world. You were ill.",
    "You are Zoë O'Neill-Þórsdóttir, aged 61.  You owe $1,234.50;\n\nyou haven't paid.",
    "You are 李明 (Li Ming), a cook 🍜. Дмитрий made you laugh:\t“it's 10%!”",
    "You are Omar, a farmer aged 20 who wants to enjoy life. Kim shouted at you.",
]
CUES = ["", "I am too tired to move. ", "I am outgoing. ", "I need to earn money. "]
CUES += ["I take it easy. It is the weekend. ", "I worry a lot. I crave company. "]
REQUESTS: list[dict[str, Any]] = [
    {
        "system": "Life in a small town.",
        "user": f"{person} What will you do today?",
        "begun": f"{cue}So today I will",
        "options": OPTIONS,
    }
    for person, cue in itertools.product(PEOPLE, CUES)
]

# Each type's mean total variation distance from transformers in 32 bits may be at most this.
TOLERANCE = {"F16": 0.005, "BF16": 0.01, "Q8_0": 0.04, "Q4_0": 0.25}


def inspect(model: str, rounds: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Returns populace's tokens and scores for each request. Each round is scored as one tree."""
    lines = "".join(json.dumps(requests) + "\n" for requests in rounds)
    command = [str(ROOT / "target/release/examples/inspect"), model]
    done = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, check=True)
    return [result for line in done.stdout.split("\n") if line for result in json.loads(line)]


def reference(place: str) -> tuple[list[list[int]], Any]:
    """Returns each request's tokens and its options' log-probabilities, from transformers."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(place)
    model = transformers.AutoModelForCausalLM.from_pretrained(place, dtype=torch.float32)
    prompts = []
    scores = []
    for request in REQUESTS:
        turns = [{"role": role, "content": request[role]} for role in ("system", "user")]
        text = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        text += request["begun"]
        prompt = tokenizer.encode(text, add_special_tokens=False)
        prompts.append(prompt)
        for option in OPTIONS:
            tokens = torch.tensor(tokenizer.encode(text + option, add_special_tokens=False))
            with torch.no_grad():
                logprobs = model(tokens[None]).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
            scores.append(logprobs.gather(1, tokens[len(prompt) :, None]).sum())
    return prompts, torch.tensor(scores).reshape(len(REQUESTS), -1)


def distance(a: Any, b: Any) -> float:
    """Returns the mean total variation distance, after subtracting each option's mean score.

    A run subtracts the means in the same way.
    """
    offsets = b.mean(0)
    return float(((a - offsets).softmax(1) - (b - offsets).softmax(1)).abs().sum(1).mean() / 2)


def check(place: str, kinds: list[str]) -> bool:
    prompts, expected = reference(place)
    passed = True
    for kind in kinds:
        results = inspect(f"{place}:{kind}", [REQUESTS, *([request] for request in REQUESTS)])
        tree, alone = torch.tensor([result["logprobs"] for result in results]).chunk(2)
        equal = sum(r["tokens"] == p for r, p in zip(results, prompts, strict=False))
        error = distance(tree, expected)
        noise = distance(tree, alone)
        good = equal == len(prompts) and error <= TOLERANCE[kind] and noise == 0
        passed &= good
        print(
            f"{'ok' if good else 'FAILED'} {Path(place).name}:{kind}: "
            f"tokens equal in {equal} of {len(prompts)} prompts; "
            f"against transformers, distance {error:.4f} and "
            f"mean log-probability gap {(tree - expected).abs().mean():.4f}; "
            f"tree against one at a time, distance {noise:.4f}"
        )
    return passed


def train_tokenizer(family: str) -> Any:
    """Trains a small tokenizer that splits text as the family's own does."""
    split = tokenizers.pre_tokenizers
    normalizers = tokenizers.normalizers
    pieces = family in ("llama2", "mistral")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=pieces))
    if pieces:
        tokenizer.pre_tokenizer = split.Metaspace()
    else:
        digits = r"\p{N}{1,3}" if family == "llama3" else r"\p{N}"
        pattern = (
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
            + digits
            + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        )
        words = split.Split(tokenizers.Regex(pattern), "isolated")
        as_bytes = split.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = split.Sequence([words, as_bytes])
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=[] if pieces else split.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator((ROOT / "worlds/town.toml").read_text().split("\n"), trainer)
    if pieces:
        saved = json.loads(tokenizer.to_str())
        vocabulary = saved["model"]["vocab"]
        vocabulary.update({f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)})
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(saved))
        tokenizer.pre_tokenizer = None
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<s>",
        eos_token="</s>",
        chat_template="{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
        "<s>assistant\n",
    )


def make_checkpoint(family: str, folder: Path) -> None:
    scaled = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 64}
    scaled |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_theta": 500000.0}
    kinds: dict[str, tuple[str, dict[str, Any]]] = {
        "llama2": ("llama", {}),
        "llama3": ("llama", {"rope_scaling": scaled, "tie_word_embeddings": True}),
        "mistral": ("mistral", {"head_dim": 64}),
        "qwen2": ("qwen2", {}),
        "qwen3": ("qwen3", {"head_dim": 64}),
    }
    kind, extra = kinds[family]
    tokenizer = train_tokenizer(family)
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": len(tokenizer) + 5}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **sizes, **extra)
    model = transformers.AutoModelForCausalLM.from_config(config)
    # The weights are large enough that a misplaced row, bias or rotation shows.
    for name, weights in model.named_parameters():
        torch.nn.init.normal_(weights, mean=float("norm" in name), std=0.1)
    model.save_pretrained(folder, max_shard_size="1MB")
    tokenizer.save_pretrained(folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="REPOSITORY_OR_FOLDER[:TYPE]...")
    parser.add_argument("--families", action="store_true")
    arguments = parser.parse_args()
    if not arguments.models and not arguments.families:
        parser.error("name a model, or pass --families")
    transformers.logging.disable_progress_bar()
    passed = True
    for model in arguments.models:
        place, *kinds = model.split(":")
        passed &= check(place, kinds or ["Q8_0"])
    if arguments.families:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["POPULACE_CACHE"] = scratch
            for family in ("llama2", "llama3", "mistral", "qwen2", "qwen3"):
                make_checkpoint(family, Path(scratch, family))
                passed &= check(str(Path(scratch, family)), ["F16"])
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
