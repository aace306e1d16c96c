"""The fast trunk, Muon, smoothed labels and flips that alternate, which make short training work."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    assert_same_tensors,
    history_of,
    metrics_of,
    tensors_of,
    train,
    train_in_pieces,
    write_folders,
)
from PIL import Image
from torch.nn import functional as F

from clt.api import AUGMENTERS, Schedule
from clt.models.fast import FastTrunk
from clt.testing import check_plugins
from clt.training.optimizer import OPTIMIZERS, learning_rate
from clt_plugins.stages import ManyStages

SMALL = {"model.backbone": "fast_trunk", "train.epochs": 1, "scenario.classes": 5}


@pytest.fixture
def narrow(monkeypatch):
    monkeypatch.setattr("clt.models.catalog.FastTrunk", lambda _: FastTrunk((24, 24, 32)))


def test_whitened_patches_have_unit_second_moments():
    torch.manual_seed(0)
    trunk, images = FastTrunk((24,)), torch.randn(200, 3, 8, 8).cumsum(3)
    trunk.fit(images)
    values = F.conv2d(images, trunk.whitening[:12], stride=2).transpose(0, 1).flatten(1)
    torch.testing.assert_close(values @ values.T / values.shape[1], torch.eye(12), atol=0.01, rtol=0)


def test_whitening_sees_only_task_0s_training_images(recipe, narrow):
    def whitening(changed):
        root = write_folders(Path(changed.replace("/", "-")), "abcde")
        for file in root.glob(f"{changed}/0.png"):
            Image.new("RGB", (16, 16), "red").save(file)
        path = recipe("replay", root, **SMALL | {"scenario.order": list("abcde"), "train.epochs": 0})
        return tensors_of(train(path, root / "run"))["task-001/main.safetensors:backbone.whitening"]

    clean = whitening("nothing")
    assert [whitening(each).equal(clean) for each in ("test/a", "train/e", "train/a")] == [True, True, False]


@pytest.mark.parametrize(
    "plugins", [{"podnet": {"finetune_epochs": 1}}, {"lucir": {}, "bimeco": {}}, {"der": {}}]
)
def test_methods_that_read_stages_train_on_the_fast_trunk(tmp_path, narrow, plugins):
    run = check_plugins(plugins, tmp_path, {"model.backbone": "fast_trunk", "train.epochs": 1})
    losses = history_of(run, 2)[0]["losses"]
    assert any(value > 0 for term, value in losses.items() if f"{list(plugins)[-1]}." in term)


@pytest.mark.parametrize("name", ["fast_cifar100", "best_cifar100"])
def test_the_fast_recipes_learn_and_resume_exactly(data, narrow, tmp_path, name):
    changes = [f"data={{root: {data}, download: null, image_size: 16}}", "scenario={first: 3, increment: 2}"]
    changes += ["train={batch_size: 12, first_task.epochs: 3}", "plugins.ranpac.features=200"]
    whole = train(name, tmp_path / "whole", *changes)
    train_in_pieces(name, tmp_path / "pieces", [1, 1], *changes)
    assert_same_tensors(whole, tmp_path / "pieces")
    assert metrics_of(whole)["average_incremental_accuracy"] > 90


def test_each_rotation_of_a_class_is_taught_as_a_class_of_its_own(recipe, narrow, steps, tmp_path):
    changes = SMALL | {"data.augment": [], "train.batch_size": 12, "scenario.classes": 3}
    for share in (0, 0.5):
        plugins = {"stages": {"rotated": share}, "ranpac": {"features": 100}}
        train(recipe(plugins, **changes), tmp_path / str(share))
    plain, rotated = (step.batches[0] for step in (steps[0], steps[len(steps) // 2]))
    turns = [1, 1, 2, 2, 3, 3] + [0] * 6
    assert (
        rotated.labels.tolist()
        == rotated.partner_labels.tolist()
        == (plain.labels + 3 * torch.tensor(turns)).tolist()
    )
    for before, after, count in zip(plain.images, rotated.images, turns, strict=True):
        assert np.array_equal(np.rot90(before.numpy(), count, (1, 2)), after.numpy())


def test_muon_steps_along_the_gradients_singular_vectors():
    torch.manual_seed(0)
    weight = torch.nn.Parameter(torch.zeros(8, 4, 3, 3))
    weight.grad = torch.randn_like(weight) * torch.linspace(1, 5, 8).view(-1, 1, 1, 1)
    OPTIMIZERS["muon"]([{"params": [weight], "lr": 1.0, "weight_decay": 0}], Schedule()).step()
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    lengths = -left.T @ weight.detach().flatten(1) @ right.T
    torch.testing.assert_close(lengths, lengths.diag().diag(), atol=1e-4, rtol=0)
    assert 0 < lengths.diag().max() / lengths.diag().min() < 1.2  # the gradient's differ fivefold


def test_the_linear_schedule_rises_and_falls():
    schedule = Schedule(lr=1, schedule="linear", warmup=0.2)
    assert [learning_rate(schedule, 0, done) for done in (0.1, 0.2, 0.6, 1)] == pytest.approx(
        [0.5, 1, 0.5, 0]
    )


def test_label_smoothing_is_torchs(recipe, steps, tmp_path):
    train(recipe("replay"), tmp_path / "run", "train.label_smoothing=0.2", "scenario.classes=3")
    step, (batch,) = steps[-1], steps[-1].batches
    expected = F.cross_entropy(step.learner(batch.images, "main").logits, batch.labels, label_smoothing=0.2)
    assert step.losses["classification"] == pytest.approx(expected.item(), rel=0.02)


def test_each_image_is_mirrored_in_every_other_epoch(recipe, steps, tmp_path):
    changes = {"data.augment": ["flip"], "train": {"alternate_flips": True, "epochs": 3, "batch_size": 12}}
    train(recipe("replay", **changes), tmp_path / "run", "scenario.classes=3")
    views = defaultdict(list)
    for batch in (step.batches[0] for step in steps):
        for row, image in zip(batch.rows.tolist(), batch.images, strict=True):
            views[row].append(image)
    assert len(views) == 36 and all(a.equal(c) and a.flip(2).equal(b) for a, b, c in views.values())


def test_shift_takes_a_window_of_the_reflected_image():
    images = torch.randint(256, (99, 3, 32, 32), dtype=torch.uint8)
    windows = F.pad(images.float(), (2,) * 4, mode="reflect").unfold(2, 32, 1).unfold(3, 32, 1)
    shifted = AUGMENTERS["shift"](images, np.random.default_rng(0))
    matches = (windows == shifted[:, :, None, None]).all(dim=(1, 4, 5)).flatten(1)
    assert matches.any(dim=1).all() and matches.any(dim=0).sum() > 20


def test_many_stages_are_pooled_and_a_mirrored_image_has_the_same_features():
    trunk, images = FastTrunk((24, 32, 40)), torch.randn(5, 3, 32, 32)
    trunk.fit(images)
    plain, mirroring = (ManyStages(trunk, 3, mirror).eval() for mirror in (False, True))
    last, (first, second, _) = trunk(images)
    pooled = [F.adaptive_avg_pool2d(each, side).flatten(1) for each, side in ((second, 2), (first, 3))]
    torch.testing.assert_close(plain(images).features, torch.cat([last, *pooled], 1), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(mirroring(images).features, mirroring(images.flip(3)).features)
