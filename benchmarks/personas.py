"""Measures screening, steering and calibration on real models."""

import tomllib

import polars as pl

from benchmarks.bench import POPULACE, ROOT, Bench, Figures, measure

SMOL = "HuggingFaceTB/SmolLM2-{}-Instruct"
# With these settings, the model is told nothing about who anyone is.
BLIND = ["--set=population.persona=You are a person."]
NO_CUES = "format = 1\nextends = 'dictator'\n" + "".join(
    f"cues.{name}.text = ''\n" for name in ("kind", "selfish", "poor")
)


def populace(*words: object) -> Figures:
    done = measure([POPULACE, *words, "--json"])
    return done.result | {"seconds": done.seconds}


def screen(bench: Bench) -> Figures:
    def checks(world: object, size: str, *flags: object) -> Figures:
        out = bench.new_path()
        found = populace("screen", world, "--model", SMOL.format(size), "--out", out, *flags)
        kept = ("checks", "shuffles_passed", "model_tokens", "seconds")
        passed = sum(persona["passed"] for persona in found["personas"])
        return {key: found[key] for key in kept} | {"personas_passed": passed}

    blind = bench.new_path().with_name("blind.toml")
    blind.write_text(NO_CUES)
    return {
        "135M": checks("town", "135M", "--sample=32", "--change-sample=8"),
        "360M": checks("town", "360M", "--sample=32", "--change-sample=8"),
        "1.7B": checks("town", "1.7B", "--sample=12", "--change-sample=2"),
        "blind": checks(blind, "135M", "--sample=8", "--change-sample=2", *BLIND),
    }


def steering(bench: Bench) -> Figures:
    def sweep(roles: object, *flags: str) -> Figures:
        out = bench.new_path()
        found = populace("steer", roles, "--questions=6", "--out", out, *flags)
        columns = ["role", "direction", "coefficient", "fit", "rating", "diversity"]
        return {
            "verdicts": {
                role["name"]: role["coefficient"] or role["flag"] for role in found["roles"]
            },
            "sweep": pl.read_parquet(out / "sweep.parquet", columns=columns).rows(),
            "seconds": found["seconds"],
        }

    # The judge is slow, so it gets only the first three roles.
    roles = list(tomllib.loads((ROOT / "data/roles.toml").read_text())["roles"].items())[:3]
    few = bench.new_path().with_name("few.toml")
    few.write_text("format = 1\n" + "".join(f"roles.{name} = '{text}'\n" for name, text in roles))
    return {"all": sweep("examples"), "judged": sweep(few, "--judge", SMOL.format("1.7B"))}


def calibration(bench: Bench) -> Figures:
    def fit(*flags: str) -> Figures:
        out = bench.new_path().with_name("fitted.toml")
        even = [f"--set=games.dictator.steps.give.options.give_{n}.base=1" for n in range(11)]
        return populace("calibrate", "dictator", "--targets=dictator", "--out", out, *even, *flags)

    return {
        "base_rates, rules": fit("--mind=rules"),
        "base_rates, model": fit("--mind=model"),
        "personas, model": fit("--mind=model", "--method=personas"),
    }
