"""The defining mathematics of each method that the papers compare against, in plain NumPy."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import EVERY_METHOD, decode_view, metrics_of, tensors_of, train
from hypothesis import given
from hypothesis import strategies as st
from mathematics import TWO_TASKS, array, cross_entropy, softmax, unit
from torchvision.transforms import autoaugment as torchvision_policies

import clt as package
from clt.api import AUGMENTERS, Plugin, UserError, hookimpl
from clt.data.operations import COLOUR, operate
from clt.store.run_folder import RunFolder
from clt_plugins.dde import nearest_others
from clt_plugins.frozen import BalancedRidge
from clt_plugins.mnemonics import outer_loss
from clt_plugins.podnet import k_means


@pytest.fixture
def last_step(recipe, tmp_path, steps):
    """Trains two tasks. Returns the main phase's last step, with its outputs and the run."""

    def run(plugins, *assignments):
        folder = train(
            recipe(EVERY_METHOD.get(str(plugins), plugins)), tmp_path / "run", *TWO_TASKS, *assignments
        )
        step = [each for each in steps if each.phase == "main"][-1]
        step.batch, step.run, step.stored = step.batches[0], folder, tensors_of(folder)
        step.ours, step.theirs = (model(step.batch.images, "main") for model in (step.learner, step.teacher))
        return step

    return run


def soft_targets(ours, theirs, temperature=2):
    old = theirs.logits.shape[1]
    return (
        -(
            softmax(array(theirs.logits) / temperature)
            * np.log(softmax(array(ours.logits)[:, :old] / temperature))
        )
        .sum(1)
        .mean()
    )


def final_model(run, task=None):
    return package.load(run, task=task).model.classifier


def exemplars_of(run, tasks):
    images, labels = zip(*(RunFolder(Path(run)).task(task).exemplars()[0] for task in tasks), strict=True)
    views = [decode_view(image, 16) for image in itertools.chain(*images)]
    return torch.stack(views).permute(0, 3, 1, 2), np.concatenate(labels)


def training_images(run, data, labels):
    names = RunFolder(Path(run)).record(RunFolder(Path(run)).finished_tasks() - 1).manifest.classes
    files = [(file, label) for label in labels for file in sorted((data / "train" / names[label]).iterdir())]
    return torch.stack([decode_view(str(f), 16) for f, _ in files]).permute(0, 3, 1, 2), np.array(
        [y for _, y in files]
    )


@pytest.mark.parametrize(("method", "exemplars"), [("finetune", 0), ("joint", 36)])
def test_the_bounds_see_no_old_image_and_all_of_them(recipe, tmp_path, steps, method, exemplars):
    train(recipe(EVERY_METHOD[method]), tmp_path / "run", *TWO_TASKS)
    batches = [step.batches[0] for step in steps if step.task]
    assert len({row for batch in batches for row in batch.rows[batch.labels < 3].tolist()}) == exemplars


def test_lwf_without_a_memory_classifies_among_the_new_classes_and_freezes_the_old(last_step):
    step = last_step({"lwf": {"distill": 3, "temperature": 4}}, "memory.per_class=0")
    own = -np.log(softmax(array(step.ours.logits)[:, 3:]))[np.arange(16), step.batch.labels - 3].mean()
    expected = {"lwf.classification": own, "lwf.distill": 3 * soft_targets(step.ours, step.theirs, 4)}
    assert step.losses == pytest.approx(expected, abs=1e-4)
    for then, now in (("new", "old"), ("new_bias", "old_bias")):
        assert step.stored[f"task-000/main.safetensors:head.{then}"].equal(
            step.stored[f"task-001/main.safetensors:head.{now}"]
        )


def test_lwf_with_a_memory_classifies_among_all(last_step):
    step = last_step("lwf")
    assert step.losses["lwf.classification"] == pytest.approx(
        cross_entropy(array(step.ours.logits), step.batch), abs=1e-4
    )


@pytest.mark.parametrize("form", ["softmax", "sigmoid"])
def test_icarls_distillation(last_step, form):
    step = last_step({"icarl": {"distill": form}})
    ours, theirs = (1 / (1 + np.exp(-array(each.logits)[:, :3])) for each in (step.ours, step.theirs))
    binary = -(theirs * np.log(ours) + (1 - theirs) * np.log(1 - ours)).mean(0).sum()
    expected = binary if form == "sigmoid" else soft_targets(step.ours, step.theirs)
    assert step.losses["icarl.distill"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("plugins", [{"icarl": {}}, {"lucir": {}, "dde": {}, "nearest_mean": {}}], ids=str)
def test_the_nearest_mean_of_exemplars_answers_and_the_head_is_reported_beside_it(recipe, clt, data, plugins):
    assert "Head" in clt("run", recipe(plugins), "--out", "run").out
    model, (images, labels) = final_model("run"), exemplars_of("run", range(3))
    features = unit(array(model.learner(images, "main").features))
    means = unit(np.stack([features[labels == label].mean(0) for label in range(7)]))
    files = sorted(data.glob("test/*/*.png"))
    output = model.learner(
        tests := torch.stack([decode_view(str(f), 16) for f in files]).permute(0, 3, 1, 2), "main"
    )
    assert array(model(tests)) == pytest.approx(16 * unit(array(output.features)) @ means.T, abs=1e-3)
    names = package.load("run").classes
    hits = [
        names[label] == file.parent.name for label, file in zip(output.logits.argmax(1), files, strict=True)
    ]
    assert metrics_of("run")["tasks"][-1]["head"]["accuracy"] == pytest.approx(100 * np.mean(hits))


@pytest.mark.parametrize("length", [0.01, 5])
def test_wa_weighs_its_losses_by_class_counts_and_only_ever_shrinks_the_new_rows(last_step, install, length):
    class Lengths(Plugin):
        @hookimpl
        def after_task(self, task, learner):
            if task.old:
                learner.head.new.data.mul_(length / learner.head.new.norm(dim=1).mean().item())

    install(lengths=Lengths)
    step = last_step({"lengths": {}, "wa": {}})
    own = cross_entropy(array(step.ours.logits), step.batch)
    expected = {"wa.classification": 2 / 5 * own, "wa.distill": 3 / 5 * soft_targets(step.ours, step.theirs)}
    assert step.losses == pytest.approx(expected, abs=1e-4)
    old, new = (
        step.stored[f"task-001/main.safetensors:head.{rows}"].norm(dim=1).mean() for rows in ("old", "new")
    )
    assert new.item() == pytest.approx(min(old.item(), length), rel=1e-5)


@pytest.mark.parametrize("non_negative", [True, False])
def test_wa_clips_its_class_weights_after_every_step(recipe, tmp_path, steps, non_negative):
    options = {"non_negative": non_negative, "classification": 0.7}
    train(recipe({"wa": options}), tmp_path / "run", *TWO_TASKS)
    stepped = [now for before, now in itertools.pairwise(steps) if before.task == now.task]
    assert {bool(each.learner.head.weight.min() >= 0) for each in stepped} == {non_negative}
    for step, weight in ((steps[0], 1), (steps[-1], 0.7)):
        own = cross_entropy(array(step.learner(step.batches[0].images, "main").logits), step.batches[0])
        assert step.losses["wa.classification"] == pytest.approx(weight * own, abs=1e-4)


def test_a_wa_run_from_before_the_clipping_goes_on_without_it(recipe, clt, tmp_path):
    run = train(recipe({"wa": {"non_negative": False}}), tmp_path / "run", *TWO_TASKS)
    (file := run / "recipe.yaml").write_text(file.read_text().replace("    non_negative: false\n", ""))
    assert "non_negative" not in file.read_text()
    clt("resume", run, "--task", 1, "--out", "again")
    torch.testing.assert_close(tensors_of("again"), tensors_of(run), rtol=0, atol=0)


def test_podnets_losses(last_step):
    step = last_step("podnet", "model.backbone=resnet32")
    similarities = (
        2 * np.einsum("nd,ckd->nck", unit(array(step.ours.features)), unit(array(step.learner.head.weight)))
        - 2
    )
    scores = (np.exp(similarities) * similarities).sum(2) / np.exp(similarities).sum(2)
    logits = step.learner.head.scale.item() * scores
    shifted = logits - logits.max(1, keepdims=True)
    nca = [
        np.log(1 + np.exp(np.delete(row, y)).sum()) - row[y]
        for row, y in zip(shifted, step.batch.labels, strict=True)
    ]

    def pooled(maps):
        return unit(np.concatenate([(array(maps) ** 2).sum(axis).reshape(16, -1) for axis in (2, 3)], axis=1))

    spatial = [
        np.linalg.norm(pooled(step.ours.maps[at]) - pooled(step.theirs.maps[at]), axis=1) for at in (4, 9, 14)
    ]
    flat = 1 - (unit(array(step.ours.features)) * unit(array(step.theirs.features))).sum(1).mean()
    growth = (5 / 2) ** 0.5
    expected = {
        "podnet.classification": np.mean(nca),
        "podnet.spatial": 3 * growth * np.mean(spatial),
        "podnet.flat": growth * flat,
    }
    assert step.losses == pytest.approx(expected, abs=1e-4)


def test_k_means_ends_at_its_clusters_means():
    points = torch.from_numpy(np.random.default_rng(0).normal(size=(30, 2)))
    centres = array(k_means(points, 3, np.random.default_rng(0)))
    nearest = np.linalg.norm(array(points)[:, None] - centres, axis=2).argmin(1)
    assert centres == pytest.approx(np.stack([array(points)[nearest == k].mean(0) for k in range(3)]))


def test_aanet_blends_a_free_copy_with_one_whose_kernels_are_only_scaled(last_step, steps):
    step = last_step({"lucir": {}, "aanet": {"aggregation_lr": 0.5}})
    before, after = (
        step.stored[f"task-00{task}/main.safetensors:backbone.{key}"]
        for task, key in ((0, "stem.0.weight"), (1, "stable.stem.0.kernel"))
    )
    assert before.equal(after)
    assert step.stored["task-001/main.safetensors:backbone.stable.stem.0.scales"].ne(1).any()
    network, inputs = step.learner.backbones["main"], step.learner.normalised(step.batch.images)
    free, stable = network.free.stem(inputs), network.stable.stem(inputs)
    for share, free_block, stable_block in zip(
        network.stable_shares, network.free.blocks, network.stable.blocks, strict=True
    ):
        free = stable = share * stable_block(stable) + (1 - share) * free_block(free)
    assert array(step.ours.features) == pytest.approx(array(free).mean((2, 3)), abs=1e-4)

    def changed(first, second):
        ours, theirs = first.learner.state_dict(), second.learner.state_dict()
        return {key for key in ours if not ours[key].equal(theirs[key])}

    for first, second in itertools.pairwise(each for each in steps if each.task):
        is_aggregating = first.phase == "aggregation"
        assert ("networks.main.stable_shares" in changed(first, second)) == is_aggregating
        assert (len(changed(first, second)) == 1) == is_aggregating
        assert not is_aggregating or first.batches[0].labels.ge(3).sum() == 2 * 3


def test_der_freezes_old_columns_and_trains_the_new_one_on_an_auxiliary_loss(last_step):
    step = last_step("der")
    for key in ("stem.0.weight", "stem.1.running_mean"):
        first, frozen, new = (
            step.stored[f"task-00{t}/main.safetensors:backbone.{c}{key}"]
            for t, c in ((0, ""), (1, "columns.0."), (1, "columns.1."))
        )
        assert first.equal(frozen) and not first.equal(new)
    head = step.learner.parts["der_auxiliary"]
    logits = array(step.ours.features)[:, 64:] @ array(head.weight).T + array(head.bias)
    targets = [max(0, label - 2) for label in step.batch.labels.tolist()]
    assert logits.shape == (16, 3)
    assert step.losses["der.auxiliary"] == pytest.approx(
        -np.log(softmax(logits))[np.arange(16), targets].mean(), abs=1e-4
    )


def test_ewc_holds_weights_by_their_squared_gradients(last_step, steps):
    step = last_step({"ewc": {"weight": 3, "cap": 0.001}})
    squares = []
    for each in (each for each in steps if each.task == 0 and each.phase != "main"):
        loss = torch.nn.functional.cross_entropy(
            each.learner(each.batches[0].images, "main").logits, each.batches[0].labels
        )
        gradients = torch.autograd.grad(loss, each.learner.backbones["main"].parameters())
        squares.append(16 * np.hstack([array(g).ravel() for g in gradients]) ** 2)
    then, now = (
        np.hstack([array(p).ravel() for p in s.learner.backbones["main"].parameters()]) for s in (each, step)
    )
    assert step.losses["ewc.penalty"] == pytest.approx(
        3 / 2 * np.mean(squares, 0).clip(max=0.001) @ (now - then) ** 2, rel=1e-3
    )
    assert step.losses["ewc.penalty"] > 0


def test_derpp_replays_the_logits_of_the_task_that_stored_them(recipe, tmp_path, steps):
    run = train(recipe(EVERY_METHOD["derpp"]), tmp_path / "run", "precision=float32", "data.augment=[]")
    (batch,) = (step := steps[-1]).batches
    logits, errors = array(step.learner(batch.images, "main").logits), []
    for row in np.flatnonzero(batch.is_memory):
        stored = array(final_model(run, int(batch.labels[row] >= 3))(batch.images[row : row + 1]))[0]
        errors.append(((logits[row, : len(stored)] - stored) ** 2).mean())
    each = -np.log(softmax(logits))[np.arange(16), batch.labels]
    expected = {
        "derpp.classification": each[:8].mean() + 0.5 * each[8:].mean(),
        "derpp.logits": 0.1 * np.mean(errors),
    }
    assert batch.is_memory.tolist() == [False] * 8 + [True] * 8
    assert step.losses == pytest.approx(expected, abs=1e-4)


def test_dualnets_fast_path_and_losses(last_step):
    step = last_step("dualnet")
    x = step.learner.normalised(step.batch.images)
    for pooling, block, slow in zip(
        (1, 2, 2), step.learner.backbones["main"].fast, step.ours.maps, strict=True
    ):
        x = torch.nn.functional.max_pool2d(block(x), pooling) * slow
    assert array(step.ours.features) == pytest.approx(array(x).mean((2, 3)), abs=1e-4)

    assert step.batch.is_memory.sum() == len(step.batch.labels) // 2
    twins = step.batches[1]
    assert (
        twins.is_memory.all()
        and twins.rows[:16].equal(twins.rows[16:])
        and not twins.images[:16].equal(twins.images[16:])
    )
    projected = array(
        step.learner.parts["dualnet_projector"](step.learner(twins.images, "main").maps[-1].mean((2, 3)))
    )
    correlation = np.corrcoef(projected[:16].T, projected[16:].T)[:64, 64:]
    barlow = ((1 - np.diag(correlation)) ** 2).sum() + 2e-3 * (
        correlation[~np.eye(64, dtype=bool)] ** 2
    ).sum()
    ours, theirs = (
        softmax(array(each.logits)[step.batch.is_memory, :3] / 2) for each in (step.ours, step.theirs)
    )
    assert step.losses["main.twins/dualnet.barlow_twins"] == pytest.approx(0.003 * barlow, rel=0.01)
    assert step.losses["main/dualnet.distill"] == pytest.approx(
        10 * (theirs * np.log(theirs / ours)).mean(), abs=1e-4
    )


def test_mnemonics_stores_pixels_that_lower_its_outer_loss(recipe, data, tmp_path):
    losses = []
    for steps in (0, 10):
        run = train(
            recipe({"lucir": {}, "mnemonics": {"steps": steps}}), tmp_path / str(steps), "scenario.classes=3"
        )
        learner, (exemplars, owners), (images, labels) = (
            final_model(run).learner,
            exemplars_of(run, [0]),
            training_images(run, data, range(3)),
        )
        real, ours = (learner(each, "main").features for each in (images, exemplars[owners == 1]))
        means = np.stack(
            [unit(array(ours if label == 1 else real[labels == label])).mean(0) for label in range(3)]
        )
        losses.append(-np.log(softmax(16 * unit(array(real)) @ unit(means).T))[np.arange(36), labels].mean())
        assert outer_loss(ours, 1, real, torch.from_numpy(labels)).item() == pytest.approx(
            losses[-1], abs=1e-5
        )
        assert any(exemplars[0].equal(image) for image in images) == (steps == 0)
    assert losses[1] < losses[0]


def test_tpcil_correlates_similarities_along_hebbian_edges(last_step):
    step = last_step("tpcil", "memory.per_class=8")
    now, then = (
        unit(array(each.features)) @ unit(array(each.features)).T for each in (step.ours, step.theirs)
    )
    vertices = np.flatnonzero(step.batch.is_memory)
    edges = {tuple(sorted(vertices[np.argsort(-row[vertices])[:2]])) for row in then}
    assert len(edges) > 2
    correlation = np.corrcoef([now[edge] for edge in edges], [then[edge] for edge in edges])[0, 1]
    assert step.losses["tpcil.topology"] == pytest.approx(1 - correlation, abs=1e-4)


@given(st.integers(0, 100))
def test_ddes_neighbours_are_the_nearest_other_new_images(seed):
    rows, candidates = np.random.default_rng(seed).normal(size=(12, 5)), list(range(4, 12))
    expected = [
        sorted(set(candidates) - {at}, key=lambda other: -unit(rows)[other] @ row)[:3]
        for at, row in enumerate(rows)
    ]
    assert (nearest_others(torch.from_numpy(rows), torch.tensor(candidates), 3) + 4).tolist() == expected


@pytest.mark.parametrize("alpha", [0.5, None])
def test_ddes_joint_probability_and_its_correction(recipe, install, tmp_path, steps, alpha):
    class Watcher(Plugin):
        @hookimpl
        def before_epoch(self, task, learner):
            seen[:] = task.samples, learner(task.samples.pixels.permute(0, 3, 1, 2), "main").logits

    seen = []
    install(watcher=Watcher)
    run = train(recipe({"lucir": {}, "dde": {"alpha": alpha}, "watcher": {}}), tmp_path / "run", *TWO_TASKS)
    (samples, logits), (batch,) = seen, (step := steps[-1]).batches
    new, neighbours = softmax(array(logits))[~samples.is_memory], step.learner.state["dde_neighbours"]
    own = softmax(array(step.learner(batch.images, "main").logits))
    joint = [
        own[at, y] / 2 + new[neighbours[row], y].mean() / 2
        for at, (row, y) in enumerate(zip(batch.rows, batch.labels, strict=True))
    ]
    assert step.losses["dde.classification"] == pytest.approx(-np.log(joint).mean(), abs=1e-4)

    model, images = final_model(run), samples.pixels.permute(0, 3, 1, 2)
    features, weights = array(model.learner(images, "main").features), unit(array(model.learner.head.weight))
    pull = np.outer(unit(features) @ (direction := unit(features.mean(0))), weights @ direction)

    def logits(alpha):
        return model.learner.head.scale.item() * (unit(features) @ weights.T - alpha * pull)

    if alpha is None:
        new, _ = RunFolder(run).task(1).exemplars()
        views = [decode_view(each, 16) for each in new.images]
        kept = samples.is_memory | [any(map(each.equal, views)) for each in samples.pixels]
        assert kept.sum() == 5 * 3
        losses = [-np.log(softmax(logits(at / 50))[kept, samples.labels[kept]]).sum() for at in range(51)]
        alpha = np.argmin(losses) / 50
    assert array(model(images)) == pytest.approx(logits(alpha), abs=1e-4)


def test_simplecils_weights_are_class_means_of_a_backbone_frozen_after_task_0(recipe, data, tmp_path):
    run = train(recipe(EVERY_METHOD["simplecil"]), tmp_path / "run")
    learner, (images, labels) = final_model(run).learner, training_images(run, data, range(7))
    features = array(learner(images, "main").features)
    assert array(learner.head.weight) == pytest.approx(
        np.stack([features[labels == y].mean(0) for y in range(7)]), abs=1e-4
    )


def test_ranpac_equals_ridge_regression_on_all_the_data_at_once(recipe, data, tmp_path):
    run = train(recipe({"ranpac": {"features": 100, "ridge": 0.5}}), tmp_path / "run")
    learner, (images, labels) = final_model(run).learner, training_images(run, data, range(7))
    hidden = np.maximum(0, 4 * unit(array(learner(images, "main").features)) @ array(learner.head.projection))
    weights = np.linalg.solve(
        hidden.T @ hidden + 0.5 * (hidden**2).sum(1).mean() * np.eye(100), hidden.T @ np.eye(7)[labels]
    )
    assert array(learner(images, "main").logits) == pytest.approx(16 * hidden @ weights, abs=5e-3)


def test_ranpacs_ridge_does_not_favour_a_class_a_hundred_times_as_large():
    rng = np.random.default_rng(0)
    few, many, tests = (
        rng.normal(size=(count, 2)) * 0.3 + mean
        for count, mean in ((20, [1, 0.4]), (2000, [0.4, 1]), (500, [1, 0.4]))
    )
    sums, rows = torch.tensor(np.stack([few.sum(0), many.sum(0)])), torch.tensor(np.vstack([few, many]))
    weights = BalancedRidge(0.1, 0, rows.T @ rows, sums, torch.tensor([[20.0], [2000.0]])).weight()
    assert ((tests @ array(weights).T).argmax(1) == 0).mean() > 0.85  # plain ridge regression gets under 0.3


def test_a_mean_of_five_noisy_images_scores_low_and_rare_boost_scales_it_up():
    rng, counts = np.random.default_rng(0), np.repeat([200, 5], 10)
    centres = rng.normal(size=(20, 200))
    labels, tested = np.arange(20).repeat(counts), np.arange(20).repeat(50)
    rows, tests = (centres[each] + 10**0.5 * rng.normal(size=(len(each), 200)) for each in (labels, tested))
    totals = [torch.tensor(each) for each in (rows.T @ rows, np.eye(20)[labels].T @ rows, counts[:, None])]
    plain, boosted = (tests @ array(BalancedRidge(0.3, boost, *totals).weight()).T for boost in (0, 10))
    assert boosted == pytest.approx(plain * (1 + 10 / counts) / (1 + 10 / counts.mean()), abs=1e-5)
    common, rare = plain[np.arange(len(tested)), tested].reshape(2, -1).mean(1)
    assert rare < 0.6 * common


def test_the_pieces_reach_the_batches(last_step, steps):
    step = last_step("pieces")
    main = [each.batches[0] for each in steps if each.phase == "main"]
    assert 0.2 < torch.cat([batch.own_share for batch in main]).lt(1).float().mean() < 0.7
    assert (
        torch.cat([batch.images[batch.own_share == 1] for batch in main])
        .eq(128)
        .all(1)
        .flatten(1)
        .sum(1)
        .min()
        >= 16
    )
    balancing = next(each for each in steps if each.phase == "balancing")
    assert balancing.batches[0].labels.bincount().tolist() == [3] * 5
    assert not balancing.learner.head.old.equal(step.stored["task-001/main.safetensors:head.old"])


@pytest.mark.parametrize("name", [*COLOUR, "Invert"])
def test_colour_operations_are_torchvisions(name):
    images = torch.randint(40, 220, (1, 3, 16, 16), generator=torch.Generator().manual_seed(0)).byte()
    magnitude = {"Posterize": 6, "Solarize": 127.5}.get(name, 0.45)
    expected = torchvision_policies._apply_op(images, name, magnitude, None, None)
    assert (operate(images, np.array([name]), np.array([0.5])).int() - expected).abs().max() <= 2


def test_cutout_hides_a_square_of_at_most_half_the_side():
    hidden = (
        AUGMENTERS["cutout"](torch.zeros(200, 3, 32, 32).byte(), np.random.default_rng(0))
        .eq(128)[:, 0]
        .sum((1, 2))
    )
    assert hidden.min() >= 64 and hidden.max() == 256


def test_mixing_may_spare_task_0_which_is_then_shared(recipe, tmp_path, steps):
    plain = train(recipe({"replay": {}}), tmp_path / "plain", *TWO_TASKS)
    later = recipe({"mixing": {"first_task": False}})
    shared = train(later, tmp_path / "shared", *TWO_TASKS, base=plain)
    steps.clear()
    alone = train(later, tmp_path / "alone", *TWO_TASKS)
    assert {step.task for step in steps if step.batches[0].own_share.min() < 1} == {1}
    torch.testing.assert_close(tensors_of(shared), tensors_of(alone), rtol=0, atol=0)
    with pytest.raises(UserError, match="mixing"):
        train(recipe({"mixing": {}}), tmp_path / "always", *TWO_TASKS, base=plain)


def test_balanced_finetuning_moves_only_class_weights_on_equally_many_exemplars(recipe, tmp_path, steps):
    train(recipe({"balanced_finetune": {"epochs": 2}}), tmp_path / "run", *TWO_TASKS)
    balancing = [step for step in steps if step.phase == "balancing"]
    seen = {
        pair
        for step in balancing
        for pair in zip(step.batches[0].rows.tolist(), step.batches[0].labels.tolist(), strict=True)
    }
    counts = np.bincount([label for _, label in seen])
    assert len(counts) == 5 and len(set(counts)) == 1
    before, after = balancing[0].learner.state_dict(), balancing[-1].learner.state_dict()
    assert {name for name in before if not before[name].equal(after[name])} == {"head.old", "head.new"}


def test_foster_boosts_beside_the_teacher_and_compresses_the_pair_into_its_weights(last_step, steps):
    step = last_step("foster")
    counts = np.array([3, 3, 3, 12, 12])

    def pair(step, booster):
        features = torch.cat([step.teacher(step.batches[0].images, "main").features, booster], dim=1)
        return array(step.learner.parts["foster_both"](features))

    def weights(beta):
        return 5 * ((1 - beta) / (1 - beta**counts)) / ((1 - beta) / (1 - beta**counts)).sum()

    logits, labels = pair(step, step.ours.features), step.batch.labels.numpy()
    aligned = -np.log(softmax(logits / weights(0.94)))[np.arange(len(labels)), labels].mean()
    kept = -(softmax(array(step.theirs.logits) / 2) * np.log(softmax(logits[:, :3] / 2))).sum(1).mean()
    assert (step.losses["foster.aligned"], step.losses["foster.distill"]) == pytest.approx(
        (aligned, kept), rel=0.03
    )

    first = next(each for each in steps if each.phase == "compression")
    learner, images = first.learner, first.batches[0].images
    assert (
        learner.backbones["main"]
        .stem[0]
        .weight.equal(step.stored["task-000/main.safetensors:backbone.stem.0.weight"])
    )
    targets = softmax(
        pair(first, learner.parts["foster_booster"]["main"](learner.normalised(images)).features) / 2
    ) * weights(0.97)
    logs = np.log(softmax(array(learner(images, "main").logits) / 2))
    assert first.losses["distill"] == pytest.approx(
        -(targets / targets.sum(1, keepdims=True) * logs).sum(1).mean(), rel=0.03
    )
    assert not any("foster" in key for key in step.stored)


def test_memo_shares_all_but_the_last_stage_and_keeps_the_old_features(last_step):
    step = last_step("memo")
    first, second = (final_model(step.run, task) for task in (0, 1))
    old, both = (each.features(step.batch.images)["main"] for each in (first, second))
    torch.testing.assert_close(both[:, :64], old)
    assert not torch.allclose(both[:, 64:], old)
    added = [
        sum(each.numel() for each in module.parameters())
        for module in (
            second.learner.networks,
            first.learner.networks,
            first.learner.backbones["main"].blocks[-1],
        )
    ]
    assert added[0] - added[1] == added[2]
