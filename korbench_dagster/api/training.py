"""Evaluating inside transformers' Trainer."""

import inspect
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from korbench_dagster.api.entries import Entries, Source, as_model_name
from korbench_dagster.api.evaluating import (
    OWN_ARGUMENTS,
    add_cells,
    editing,
    evaluate,
    refuse_settings_of_loading,
)
from korbench_dagster.api.reporter import LineReporter
from korbench_dagster.api.results import EvaluationError, Results
from korbench_dagster.backends.transformers.borrowing import is_sharded, tokenizer_from
from korbench_dagster.core.errors import explain
from korbench_dagster.project import RESULTS_FOLDER, root_named
from korbench_dagster.project.config import config_of, read_document
from korbench_dagster.project.evaluations import Evaluations, read_evaluations
from korbench_dagster.results.trackers import values_of


class KorbenchCallback(TrainerCallback):
    """Evaluates the model at each save, on the main process, and logs the scores with the trainer's own.

    `options` are those of `korbench.evaluate`. Each save becomes the model `<name>-step-<step>`, and together
    they form a curve in the table `checkpoint_curves`. `name` is by default the run's, or its folder's.

    Wrong arguments are refused when training begins. After that, a failure is reported and training goes on.
    """

    def __init__(
        self,
        benchmarks: Source | Sequence[Source],
        *,
        name: str | None = None,
        project: str | os.PathLike[str] | None = None,
        tokenizer: Any = None,
        **options: Any,
    ) -> None:
        self.results: Results | None = None  # of the last save
        self._benchmarks = benchmarks
        self._name = name
        self._root = root_named(project, RESULTS_FOLDER)
        self._tokenizer = tokenizer
        self._reporter = options.pop("reporter", None) or LineReporter(quiet=options.pop("quiet", False))
        self._options = options
        self.family = ""  # the name of the curve, once training has begun

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **objects: Any
    ) -> None:
        if not state.is_world_process_zero:
            return
        own = self._tokenizer if self._tokenizer is not None else objects.get("processing_class")
        self._tokenizer = tokenizer_from(
            getattr(objects["model"], "name_or_path", None) if own is None else own
        )
        self._rehearse(is_loaded=not is_sharded(objects["model"]))
        with editing(self._root) as entries:
            self.family = self._reserve_family(entries.added, args, is_resumed=state.global_step > 0)
        if args.save_strategy == "no":
            self._reporter.warn("Nothing will be evaluated, since `save_strategy` is 'no'.")

    def on_save(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **objects: Any
    ) -> None:
        if not state.is_world_process_zero:
            return
        step, model, options = state.global_step, objects["model"], dict(self._options)
        if is_sharded(model):  # Asking it would need the other processes.
            model = Path(args.output_dir or ".") / f"checkpoint-{step}"
        options["metadata"] = options.get("metadata", {}) | {"family": self.family, "step": step}
        options |= {"project": self._root, "name": f"{self.family}-step-{step}", "reporter": self._reporter}
        try:
            try:
                self.results = evaluate(model, self._benchmarks, tokenizer=self._tokenizer, **options)
            except EvaluationError as error:  # It has been reported.
                self.results = error.results
            scores = {
                key: value for row in self.results.leaderboard() for key, value in values_of(row).items()
            }
        except Exception as error:  # Days of training matter more than one point of a curve.
            self._reporter.complain(f"Step {step} was not evaluated, and training goes on. {explain(error)}")
            return
        if scores and (trainer := _calling_trainer()):
            trainer.log(scores)

    def _reserve_family(self, added: Evaluations, args: TrainingArguments, *, is_resumed: bool) -> str:
        """A training that starts afresh gets a curve of its own, and a resumed one goes on with its own."""
        folder = Path(args.output_dir or ".").resolve()
        named = self._name or Path(args.run_name or folder).name
        base = as_model_name(named, 44)
        begun = {entry.get("metadata", {}).get("family") for entry in added.models.values()}
        families = [base, *(f"{base}-{n}" for n in range(2, len(begun) + len(added.trainings) + 2))]
        own = [family for family in families if added.trainings.get(family) == str(folder)]
        if own and (is_resumed or own[-1] not in begun):
            return own[-1]
        family = next(family for family in families if family not in {*begun, *added.trainings})
        added.trainings[family] = str(folder)
        return family

    def _rehearse(self, *, is_loaded: bool) -> None:
        """Makes the entries in memory, so that a slip is found before the first save."""
        entries = Entries(self._root, read_document(self._root), read_evaluations(self._root))
        settings = {key: value for key, value in self._options.items() if key not in OWN_ARGUMENTS}
        if is_loaded:
            refuse_settings_of_loading(settings)
        model = entries.add_model({"model": "rehearsal"}, settings)
        add_cells(
            entries, model, self._benchmarks, **{k: v for k, v in self._options.items() if k not in settings}
        )
        config_of(entries.written, entries.added, self._root)


def _calling_trainer() -> Trainer | None:
    """A callback is handed the model and the state, but not the trainer, which alone can log."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if isinstance(caller := frame.f_locals.get("self"), Trainer):
            return caller
    return None
