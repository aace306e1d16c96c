import re

import pytest
from helpers import history_of, metrics_of, train_in_pieces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from clt.testing import check_plugins
from clt_plugins import loggers


def test_tensorboard_gets_every_epoch_and_task_across_a_resume(recipe, tmp_path):
    train_in_pieces(recipe({"lucir": {}, "tensorboard": {}}), run := tmp_path / "run", [3])
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    losses = [epoch["losses"]["classification"] for task in range(3) for epoch in history_of(run, task)]
    assert {each.step: each.value for each in events.Scalars("epoch/main/classification")} == pytest.approx(
        dict(enumerate(losses, 1))
    )
    assert [each.value for each in events.Scalars("task/accuracy")] == pytest.approx(
        [t["accuracy"] for t in metrics_of(run)["tasks"]]
    )


def test_wandb_logs_offline(recipe, clt, tmp_path, monkeypatch):
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb-home"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    run = check_plugins({"wandb": {"mode": "offline"}, "tensorboard": {}}, tmp_path, {"train.epochs": 1})
    (file,) = run.glob("wandb/offline-run-*/*.wandb")
    # In wandb's log, a value follows its key as JSON, after a tag and a length.
    found = re.findall(rb"task/accuracy\x82\x01(.)([\d.]+)", file.read_bytes(), re.DOTALL)
    logged = [text[: ord(length)] for length, text in found]
    assert sorted(set(map(float, logged))) == pytest.approx(
        sorted({t["accuracy"] for t in metrics_of(run)["tasks"]})
    )


def test_a_missing_extra_is_named_and_does_not_matter_to_a_finished_run(recipe, clt, monkeypatch):
    clt("run", path := recipe({"tensorboard": {}}, **{"scenario.classes": 3}), "--out", "run")
    monkeypatch.setattr(loggers, "find_spec", lambda _: None)
    assert "pip install tensorboard" in clt("run", path, code=2).err
    clt("eval", "run")
