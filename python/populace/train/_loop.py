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
from populace.train import _rows, _scoring, _trainers, _tuning
from populace.train._settings import FIRST_EVALUATION_SEED, MAX_ROUNDS, Settings


def train(settings: Settings, out: StrPath, *, progress: bool = True) -> pl.DataFrame:
    """Runs the loop and returns its results, which are also written to `out` with the adapters.

    With `settings.control`, a second model is trained in the same way on shuffled labels.
    """
    loop = Loop(settings, Path(out).expanduser().absolute(), progress)
    trials = []
    for number in range(1, settings.rounds + 1):
        rows = loop.learn("trained", number, settings.rows)
        trials += loop.evaluate("base", 0) if number == 1 else []
        trials += loop.evaluate("trained", number)
        if settings.control:
            loop.learn("control", number, rows)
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
        self.settings = settings = dataclasses.replace(
            settings,
            model=_trainers.model_reference(settings.model),
            reward_model=settings.reward_model and _trainers.model_reference(settings.reward_model),
        )
        self.out = out
        self.progress = progress
        _trainers.check(settings.model, settings.report_to)
        if settings.reward_model:
            _trainers.check(settings.reward_model, None)
        log.info("checking that the world gives rows to train on")
        manifest, share_in_games = self.pilot_run()
        has_only_games = share_in_games == 1
        self.has_games = share_in_games > 0
        method = settings.method or ("sft" if has_only_games or settings._selects() else "dpo")
        self.settings = settings = dataclasses.replace(settings, method=method)
        settings._check_method()
        # A game has few situations, which the model can answer itself. A life has many, and without
        # its base rates it falls apart, as when half a town moves away.
        usual = {"mind.kind": "model", "mind.calibrate": False} if has_only_games else {}
        self.changes = {"mind.kind": "hybrid", "mind.speech": 0, **usual, **settings.set}
        agents = manifest["agents"]
        leg = manifest["legs"][0]
        self.scored = min(settings.scored or max(agents // 4, 1), agents)
        self.players = settings.players and min(settings.players, agents)
        settings._claim(out, [file["xxh3"] for file in (leg["world"], *leg["files"])])

    def pilot_run(self) -> tuple[dict[str, Any], float]:
        """Runs the world under the rules, to fail early if it would give no training rows.

        Returns the manifest of that run, and the share of its decisions that were in games.
        """
        settings = self.settings
        with tempfile.TemporaryDirectory() as folder:
            simulated = run(
                settings.world,
                out=Path(folder, "run"),
                agents=settings.agents,
                ticks=settings.ticks,
                set={**settings.set, "mind.kind": "rules"},
                progress=False,
            )
            flags: dict[str, Any] = {"limit": 20, "test_share": 0, "messages": True}
            try:
                data = Path(folder, "data")
                export(simulated, data, reward=settings.reward, progress=False, **flags)
            except BadInput as error:
                raise BadInput(str(error).replace(str(simulated.path), settings.world)) from None
            return simulated.manifest, _rows.share_in_games(simulated)

    def folder(self, arm: str, number: int) -> Path:
        return self.out / (f"{arm}-{number}" if number else "base")

    def adapter(self, arm: str, number: int) -> Path | None:
        return self.folder(arm, number) / "adapter" if number else None

    def simulate(self, arm: str, number: int, name: str, seed: int, only: int | None) -> Run:
        """Runs the world with an arm's model after round `number`.

        Its mind answers for the first `only` agents, or for all if `only` is None. Under `hybrid`,
        each model teaches one student, which then answers in all that model's runs.
        """
        changes = self.changes | ({"mind.only": range(only)} if only else {})
        flags: dict[str, Any] = {"seed": seed, "ticks": self.settings.ticks}
        if changes["mind.kind"] == "hybrid":
            flags["students"] = self.run_once(arm, number, "teacher", self.changes, ticks=1)
            changes |= {"mind.frozen": True, "mind.budget": 0}
        return self.run_once(arm, number, name, changes, **flags)

    def run_once(
        self, arm: str, number: int, name: str, changes: dict[str, object], **flags: Any
    ) -> Run:
        out = self.folder(arm, number) / name
        if (out / "manifest.json").exists():
            existing = Run(out)
            is_done = existing.status == "complete"
            return existing if is_done else existing.resume(progress=self.progress)
        log.info("simulating %s", out.relative_to(self.out))
        return run(
            os.path.expanduser(self.settings.world),
            out=out,
            agents=self.settings.agents,
            model=self.adapter(arm, number) or self.settings.model,
            set=changes,
            progress=self.progress,
            **flags,
        )

    def learn(self, arm: str, number: int, count: int) -> int:
        """Simulates, exports and fine-tunes once, on up to `count` rows. Returns their number."""
        settings = self.settings
        folder = self.folder(arm, number)
        seed = settings.seed * MAX_ROUNDS + number - 1
        data = folder / "data"
        simulated = self.simulate(arm, number - 1, "experience", seed, self.players)
        is_sft = settings.method == "sft"
        is_plain_sft = is_sft and not simulated.manifest.get("calibration")
        if not (data / "README.md").exists():
            has_rollouts = self.has_games and not is_sft
            limit = count if is_plain_sft else _rows.decisions_to_export(count, has_rollouts)
            flags: dict[str, Any] = {"exit_reward": settings.exit_reward, "limit": limit}
            if is_sft and arm == "trained":
                flags.update(top=settings.top, by_situation=settings.by_situation)
            flags.update(format=settings.method, reward=settings.reward, test_share=0, seed=seed)
            export(simulated, data, progress=self.progress, **flags)
        rows = pl.read_parquet(data / "train.parquet", glob=False)
        if not is_plain_sft:
            rows = (_rows.with_second_draws if is_sft else _rows.by_regret)(rows, count, seed)
        if rows.is_empty():
            fault = "was ever in doubt" if is_sft else "changes the reward"
            raise BadInput(f"no choice in {data} {fault}, so none can be learned")
        if arm == "control" and not is_sft:
            rows = _rows.with_shuffled_labels(rows, seed)
        if not (folder / "adapter").exists():
            log.info("training %s on %d rows", folder.name, len(rows))
            with replacing(folder / "rows.parquet") as path:
                rows.write_parquet(path)
            earlier = self.adapter(arm, number - 1)
            _tuning.tune(settings, earlier, rows, folder / "adapter", seed, self.progress)
        return len(rows)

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
