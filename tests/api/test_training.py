import korbench
import pytest
import torch
from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from tests.tiny_models import tiny_model, tiny_tokenizer

KEY = "korbench/exam/0shot_label/accuracy"


def trainer_with(*callbacks, **arguments):
    tokens = torch.randint(5, 300, (16, 12), generator=torch.Generator().manual_seed(0))
    usual = {"output_dir": "sft", "max_steps": 4, "save_steps": 2, "per_device_train_batch_size": 3}
    quiet = {"use_cpu": True, "disable_tqdm": True, "report_to": []}
    return Trainer(
        tiny_model(attention_dropout=0.3),  # so that a disturbed random state or mode would show
        TrainingArguments(learning_rate=0.05, **usual | quiet | arguments),
        train_dataset=[{"input_ids": row, "labels": row} for row in tokens],
        processing_class=tiny_tokenizer(),
        callbacks=list(callbacks),
    )


def test_training_is_the_same_with_the_callback_and_leaves_a_curve(here, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{here}/mlflow.db")
    alone = trainer_with()
    alone.train()
    watched = trainer_with(korbench.KorbenchCallback(["exam.csv"], quiet=True), report_to=["mlflow"])
    watched.train()

    assert all(map(torch.equal, alone.model.parameters(), watched.model.parameters()))
    assert not all(map(torch.equal, alone.model.parameters(), tiny_model().parameters()))
    curve = korbench.open().sql("SELECT step, value FROM checkpoint_curves WHERE family = 'sft'").fetchall()
    assert [step for step, _ in curve] == [2, 4]
    assert [(entry["step"], entry[KEY]) for entry in watched.state.log_history if KEY in entry] == curve
    logged = mlflow.MlflowClient().get_metric_history(mlflow.last_active_run().info.run_id, KEY)
    assert [(point.step, point.value) for point in logged] == curve

    def family_of(folder, step):
        callback, args = korbench.KorbenchCallback("exam.csv"), trainer_with(output_dir=folder).args
        objects = {"model": watched.model, "processing_class": watched.processing_class}
        callback.on_train_begin(args, TrainerState(global_step=step), TrainerControl(), **objects)
        return callback.family

    # No training writes into another's curve, even before either has saved, and a resumed one finds its own.
    starts = (("a/sft", 0), ("b/sft", 0), ("sft", 2), ("a/sft", 2), ("sft", 0))
    assert [family_of(*start) for start in starts] == ["sft-2", "sft-3", "sft", "sft-2", "sft-4"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"benchmarks": "haeare"}, "Did you mean 'haerae'"),
        ({"dtype": "bfloat16"}, "Leave out `dtype`"),
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"track": "mlfow"}, "Did you mean 'mlflow'"),
        ({"shots": -1}, "from 0 up"),
    ],
)
def test_a_slip_is_refused_at_the_start(here, options, words):
    slipped = trainer_with(korbench.KorbenchCallback(**{"benchmarks": "exam.csv"} | options))
    with pytest.raises(korbench.KorbenchError, match=words):
        slipped.train()
    assert slipped.state.global_step == 0


def test_a_later_failure_stops_no_training(here, capsys):
    class Accident(TrainerCallback):
        def on_step_end(self, *_, **__):
            (here / "exam.csv").unlink(missing_ok=True)

    unlucky = trainer_with(korbench.KorbenchCallback("exam.csv"), Accident())
    unlucky.train()
    assert unlucky.state.global_step == 4 and "Step 2 was not evaluated" in capsys.readouterr().err


def test_other_processes_do_nothing(here):
    callback, state = korbench.KorbenchCallback("exam.csv"), TrainerState(is_world_process_zero=False)
    for event in (callback.on_train_begin, callback.on_save):
        event(
            trainer_with().args,
            state,
            TrainerControl(),
            model=tiny_model(),
            processing_class=tiny_tokenizer(),
        )
    assert callback.results is None and not (here / "korbench-results").exists()
