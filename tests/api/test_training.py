import korbench
import pytest
import torch
from transformers import Trainer, TrainerControl, TrainerState, TrainingArguments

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

    # Another training in the same folder gets a curve of its own, and a resumed one goes on with its own.
    for step, family in ((0, "sft-2"), (2, "sft")):
        callback = korbench.KorbenchCallback("exam.csv")
        objects = {"model": watched.model, "processing_class": watched.processing_class}
        callback.on_train_begin(watched.args, TrainerState(global_step=step), TrainerControl(), **objects)
        assert callback.family == family


def test_a_slip_is_refused_at_the_start_and_a_later_failure_stops_no_training(here, capsys):
    slipped = trainer_with(korbench.KorbenchCallback("haeare"))
    with pytest.raises(korbench.KorbenchError, match="Did you mean 'haerae'"):
        slipped.train()
    assert slipped.state.global_step == 0

    (here / "korbench-results").write_text("in the way", encoding="utf-8")
    unlucky = trainer_with(korbench.KorbenchCallback("exam.csv"))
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
