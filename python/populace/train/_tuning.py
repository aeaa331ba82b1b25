"""Fine-tunes a model for one round, with TRL and peft."""

import tempfile
from pathlib import Path

import polars as pl

from populace.train import _trainers
from populace.train._methods import TRAINERS
from populace.train._settings import Settings


def tune(
    settings: Settings,
    adapter: Path | None,
    rows: pl.DataFrame,
    out: Path,
    seed: int,
    progress: bool,
) -> None:
    """Trains `adapter`, or else a new one, on `rows`. `out` appears only when complete."""
    import peft
    import transformers

    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".unfinished") as folder:
        common = _trainers.common_settings(folder, out.parent, settings.report_to, seed, progress)
        common.update(num_train_epochs=settings.epochs, learning_rate=settings.learning_rate)
        model = transformers.AutoModelForCausalLM.from_pretrained(
            settings.model, dtype=_trainers.weight_type()
        )
        if adapter:
            model = peft.PeftModel.from_pretrained(model, adapter, is_trainable=True)
        else:
            model = peft.get_peft_model(model, _trainers.lora(settings.rank, "CAUSAL_LM"))
        trainer = TRAINERS[str(settings.method)](settings, model, rows, common)
        _trainers.fit(trainer)
        trainer.model.save_pretrained(Path(folder, "adapter"), selected_adapters=["default"])
        Path(folder, "adapter").rename(out)
