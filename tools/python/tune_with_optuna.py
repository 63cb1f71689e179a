"""An example that tunes the recipe "hello" with Optuna, and prunes the trials that lag behind.

    pip install optuna
    python tune_with_optuna.py runs/tuning 20
    trainer --compare runs/tuning -o tuning.html

The study is kept in the same folder, so running this again adds trials to it.
"""

import argparse
from pathlib import Path
from typing import Any

import optuna
import trainer_cpp


def objective(trial: optuna.Trial, folder: Path) -> float:
    def report(row: dict[str, Any]) -> None:
        trial.report(float("nan") if row["loss"] is None else row["loss"], row["step"])
        if trial.should_prune():
            raise optuna.TrialPruned

    settings = {
        "optimizer.lr": trial.suggest_float("lr", 1e-6, 1e-1, log=True),
        "model.args.hidden": [trial.suggest_int("hidden", 16, 128, log=True)],
        "trainer.train.epochs": 4,
        "trainer.validation.monitor": "loss",
        "trainer.validation.save_max_metric_score": False,
    }
    run = folder / f"trial-{trial.number}"
    return float(trainer_cpp.train("hello", run, settings, on_validation=report)["best_score"])


def main() -> None:
    parser = argparse.ArgumentParser(description="Tunes the recipe hello with Optuna.")
    parser.add_argument("folder", type=Path, help="the folder for the runs and the study")
    parser.add_argument("trials", type=int, help="the number of trials to add")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    journal = optuna.storages.journal.JournalFileBackend(str(args.folder / "study.log"))
    study = optuna.create_study(
        study_name="hello",
        storage=optuna.storages.JournalStorage(journal),
        load_if_exists=True,
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
    )
    study.sampler = optuna.samplers.TPESampler(seed=len(study.trials))
    # A trial that fails, as with too high a learning rate, does not end the study.
    study.optimize(
        lambda trial: objective(trial, args.folder), args.trials, catch=trainer_cpp.TrainerError
    )
    print(f"best: trial-{study.best_trial.number}, with {study.best_params}")


if __name__ == "__main__":
    main()
