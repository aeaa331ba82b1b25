"""Runs the training loop. Each stage has a folder, and a finished stage is not run again."""

import dataclasses
import os
import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from populace._binary import BadInput, log
from populace._export import export
from populace._files import replacing
from populace._run import Run, run
from populace._tables import StrPath
from populace.train import _scoring, _tuning
from populace.train._settings import FIRST_EVALUATION_SEED, MAX_ROUNDS, Settings


def train(settings: Settings, out: StrPath, *, progress: bool = True) -> pl.DataFrame:
    """Runs the loop and returns its results, which are also written to `out` with the adapters.

    With `settings.control`, a second model is trained on as many random rows of its own runs.
    """
    model = os.path.expanduser(settings.model)
    # An adapter stores its base model's path, which must work from any folder.
    settings = dataclasses.replace(
        settings, model=os.path.abspath(model) if os.path.isdir(model) else model
    )
    loop = Loop(settings, Path(out).expanduser().absolute(), progress)
    trials = []
    for number in range(1, settings.rounds + 1):
        rows = loop.learn("trained", number, top=settings.top, limit=settings.rows)
        trials += loop.evaluate("base", 0) if number == 1 else []
        trials += loop.evaluate("trained", number)
        if settings.control:
            loop.learn("control", number, top=None, limit=rows)
            trials += loop.evaluate("control", number)
        table = pl.DataFrame(trials, _scoring.TRIALS, orient="row")
        results = _scoring.compare(table)
        for name, rows_to_save in [("trials", table), ("results", results)]:
            with replacing(loop.out / f"{name}.parquet") as path:
                rows_to_save.write_parquet(path)
    return results


class Loop:
    """The stages of one training loop, and the folders that they write."""

    def __init__(self, settings: Settings, out: Path, progress: bool) -> None:
        self.settings = settings
        self.out = out
        self.progress = progress
        # The loop trains the model's own probabilities, and speech earns no reward.
        self.changes = {"mind.speech": 0, **settings.set, "mind.calibrate": False}
        _tuning.check(settings.model)
        manifest = self.pilot_run()
        agents = manifest["agents"]
        leg = manifest["legs"][0]
        self.scored = min(settings.scored or max(agents // 4, 1), agents)
        self.players = settings.players and min(settings.players, agents)
        settings._claim(out, [file["xxh3"] for file in (leg["world"], *leg["files"])])

    def pilot_run(self) -> dict[str, Any]:
        """Runs the world under the rules, to fail early if it would give no training rows.

        Returns the manifest of that run.
        """
        settings = self.settings
        with tempfile.TemporaryDirectory() as folder:
            sizes: dict[str, Any] = {
                "agents": settings.agents,
                "ticks": settings.ticks,
                "progress": False,
            }
            simulated = run(
                settings.world, out=Path(folder, "run"), mind="rules", set=self.changes, **sizes
            )
            flags = {"source": "rules", "limit": 20, "test_share": 0, "model": settings.model}
            try:
                export(
                    simulated,
                    Path(folder, "data"),
                    format="sft",
                    reward=settings.reward,
                    progress=False,
                    **flags,
                )
            except BadInput as error:
                hint = (
                    "\nA life world must last two periods: raise --ticks, or --set a shorter one."
                )
                message = str(error).replace(str(simulated.path), settings.world)
                raise BadInput(message + hint * ("nothing to export" in message)) from None
        return simulated.manifest

    def folder(self, arm: str, number: int) -> Path:
        return self.out / (f"{arm}-{number}" if number else "base")

    def adapter(self, arm: str, number: int) -> Path | None:
        return self.folder(arm, number) / "adapter" if number else None

    def simulate(self, arm: str, number: int, name: str, seed: int, only: int | None) -> Run:
        """Runs the world with an arm's model after round `number`.

        The model answers for the first `only` agents, or for all if `only` is None.
        """
        settings = self.settings
        out = self.folder(arm, number) / name
        model = self.adapter(arm, number) or settings.model
        if (out / "manifest.json").exists():
            existing = Run(out)
            return (
                existing
                if existing.status == "complete"
                else existing.resume(progress=self.progress)
            )
        log.info("simulating %s", out.relative_to(self.out))
        return run(
            settings.world,
            out=out,
            seed=seed,
            agents=settings.agents,
            ticks=settings.ticks,
            mind="model",
            model=model,
            set=self.changes | ({"mind.only": range(only)} if only else {}),
            progress=self.progress,
        )

    def learn(self, arm: str, number: int, top: float | None, limit: int) -> int:
        """Simulates, exports and fine-tunes once. Returns the number of training rows."""
        settings = self.settings
        folder = self.folder(arm, number)
        seed = settings.seed * MAX_ROUNDS + number - 1
        data = folder / "data"
        simulated = self.simulate(arm, number - 1, "experience", seed, self.players)
        if not (data / "README.md").exists():
            flags = {"top": top, "limit": limit, "test_share": 0, "seed": seed}
            flags["exit_reward"] = settings.exit_reward
            flags["by_situation"] = settings.by_situation and top is not None
            export(
                simulated,
                data,
                format="sft",
                reward=settings.reward,
                progress=self.progress,
                **flags,
            )
        rows = int(
            pl.scan_parquet(data / "train.parquet", glob=False).select(pl.len()).collect().item()
        )
        if not (folder / "adapter").exists():
            log.info("training %s on %d rows", folder.name, rows)
            _tuning.tune(
                settings,
                self.adapter(arm, number - 1),
                data,
                folder / "adapter",
                seed,
                self.progress,
            )
        return rows

    def evaluate(self, arm: str, number: int) -> list[tuple[str, int, int, str, float]]:
        """Runs an arm's model on the evaluation seeds, and returns rows for `trials.parquet`."""
        rows = []
        for trial in range(self.settings.trials):
            seed = FIRST_EVALUATION_SEED + trial
            simulated = self.simulate(arm, number, f"trial-{trial + 1}", seed, self.scored)
            rows += [
                (arm, number, seed, *figure)
                for figure in _scoring.figures(simulated, self.scored).items()
            ]
        return rows
