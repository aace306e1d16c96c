"""The methods for a pretrained ViT, on a tiny one with random weights."""

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import ON_A_VIT, SIDE, history_of, tensors_of, tiny_vit, train, write_folders
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax

import clt as package
from clt.api import ClassStatistics, Learner, Passes, add_adapters, add_lora
from clt.method.building import CPU, restore_learner
from clt.models.from_timm import TimmBackbone
from clt.models.resnet import cifar_resnet
from clt.testing import check_plugins
from clt.workflows.stored import open_stored
from clt_plugins.coda_prompt import Components
from clt_plugins.dualprompt import DualPrompts
from clt_plugins.ease import complete
from clt_plugins.fetril import with_pseudo_features
from clt_plugins.l2p import PromptPool
from clt_plugins.slca import normalised_logits
from clt_plugins.ssiat import drift

WIDTH = 64
IMAGES = torch.randn(3, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))


def array(tensor):
    return tensor.detach().double().numpy()


def cosines(first, second):
    return 1 - cdist(first, second, "cosine")


def embedded(vit):
    return vit._pos_embed(vit.patch_embed(IMAGES))


def with_prefixes(vit, prefixes):
    """The class token of a plain ViT, whose attention is written out here with a prefix for each image."""
    x = embedded(vit)
    for index, block in enumerate(vit.blocks):
        q, k, v = block.attn.qkv(block.norm1(x)).chunk(3, dim=2)
        if index < prefixes.shape[1]:
            k, v = torch.cat([prefixes[:, index, 0], k], 1), torch.cat([prefixes[:, index, 1], v], 1)
        q, k, v = (each.unflatten(2, (block.attn.num_heads, -1)).transpose(1, 2) for each in (q, k, v))
        attended = (q @ k.mT / q.shape[3] ** 0.5).softmax(3) @ v
        x = x + block.attn.proj(attended.transpose(1, 2).flatten(2))
        x = x + block.mlp(block.norm2(x))
    return vit.norm(x)[:, 0]


@pytest.mark.parametrize("method", ON_A_VIT)
def test_it_conforms_learns_more_and_answers_alike_alone_and_in_a_batch(clt, tmp_path, on_vit, method):
    memory = {"memory.per_class": 3 * ("on" in method.split() or method == "l2p")}
    run = check_plugins(ON_A_VIT[method], tmp_path, on_vit | memory)
    clt("learn", run, write_folders(tmp_path / "more", ["i", "c"], train=8, test=3, size=(18, 18)))
    files, predictor = sorted(tmp_path.glob("data/test/*/0.png")), package.load(run)
    together = [each["probability"] for each in predictor.predict(files)]
    assert [predictor.predict(file)[0]["probability"] for file in files] == pytest.approx(together, abs=1e-4)
    stored = tensors_of(run)
    holders = [key.split(":")[0] for key in stored if key.endswith("patch_embed.proj.weight")]
    assert holders == ["task-000/frozen.safetensors"] or method == "slca"
    if method in ("dualprompt", "ease"):
        clt("export", run, "model.onnx")
        views = np.stack([predictor.viewer(str(file)).permute(2, 0, 1).float().numpy() for file in files])
        exported = onnxruntime.InferenceSession("model.onnx").run(None, {"images": views})[0]
        assert exported.max(1) == pytest.approx(together, abs=1e-4)


@pytest.mark.parametrize("method", ["dualprompt", "coda_prompt", "ease"])
def test_a_later_task_changes_only_what_is_its_own(recipe, tmp_path, on_vit, method):
    run = train(
        recipe(ON_A_VIT[method], **on_vit), tmp_path / "run", "memory.per_class=0", "scenario.classes=5"
    )
    first, second = (open_stored(run, None, task, "cpu").saved.model("main") for task in (0, 1))
    changed = [key for key in first if key.startswith("networks") and not first[key].equal(second[key])]
    assert changed == ["networks.main.general"] * (method == "dualprompt")
    assert len(second) > len(first)
    assert method == "ease" or first["head.new"].equal(second["head.old"])


@pytest.mark.parametrize("plugins", [{"ewc": {}}, {"bimeco": {"guidance": "importance"}}])
def test_importance_is_kept_only_for_the_added_weights(recipe, tmp_path, on_vit, plugins):
    run = train(recipe({"lora": {"rank": 2}} | plugins, **on_vit), tmp_path / "run", "scenario.classes=5")
    kept = [each for key, each in tensors_of(run).items() if "fisher" in key or "importance" in key]
    assert {len(each) for each in kept} == {2 * 4 * WIDTH * len(tiny_vit().blocks)}
    assert kept[-1].max() > 0


def test_an_adapter_and_lora_start_as_the_frozen_model_and_add_their_terms():
    plain, adapted, low_rank = tiny_vit(), tiny_vit(), tiny_vit()
    add_adapters(adapted, 8)
    add_lora(low_rank, 2)
    for model, count in ((adapted, 2 * 8 * WIDTH + 8 + WIDTH), (low_rank, 2 * 4 * WIDTH)):
        torch.testing.assert_close(model.eval()(IMAGES), plain(IMAGES))
        trained = [each.data.normal_() for each in model.parameters() if each.requires_grad]
        assert sum(each.numel() for each in trained) == count * len(plain.blocks)
    x, block = embedded(plain), plain.blocks[0]
    middle, (down, _, _, up) = x + block.attn(block.norm1(x)), adapted.blocks[0].mlp.added[0]
    torch.testing.assert_close(adapted.blocks[0](x), block(x) + 0.1 * up(down(middle).clamp(min=0)))
    down, up = low_rank.blocks[0].attn.qkv.added[0]
    block.attn.qkv.weight.data += up.weight @ down.weight
    torch.testing.assert_close(low_rank.blocks[0](x), block(x), atol=1e-3, rtol=1e-3)
    joined = Passes(TimmBackbone(adapted), [None, 0]).eval()(IMAGES).features
    torch.testing.assert_close(joined, torch.cat([tiny_vit()(IMAGES), adapted(IMAGES)], dim=1))


def test_l2p_reads_the_prompts_of_each_images_nearest_keys():
    plain, pool = tiny_vit(), PromptPool(tiny_vit(), True, 6, 2, 3).eval()
    nearest = np.argsort(-cosines(array(plain(IMAGES)), array(pool.keys)))[:, :3]
    tokens = torch.cat([pool.prompts[nearest].flatten(1, 2), embedded(plain)], dim=1)
    torch.testing.assert_close(pool(IMAGES).features, plain.norm(plain.blocks(tokens))[:, :6].mean(1))


def test_dualprompt_takes_the_tasks_prefix_in_training_and_the_nearest_keys_in_testing():
    plain, dual = tiny_vit(), DualPrompts(tiny_vit(), True, 2, 3, 5)
    dual.add_expert()
    dual.experts[1].data.normal_()
    dual.keys[0].data, dual.keys[1].data = plain(IMAGES)[:2].detach().split(1)
    nearest = cosines(array(plain(IMAGES)), array(plain(IMAGES))[:2]).argmax(1)
    for is_training, tasks in ((True, [1, 1, 1]), (False, nearest)):
        prefixes = torch.stack([torch.cat([dual.general, dual.experts[task]]) for task in tasks])
        torch.testing.assert_close(dual.train(is_training)(IMAGES).features, with_prefixes(plain, prefixes))


def test_coda_prompt_sums_orthogonal_components_by_attended_cosines():
    plain, coda = tiny_vit(), Components(tiny_vit(), True, 2, 3, 4).eval()
    coda.add_components()
    prompts, keys, attentions = (
        array(torch.cat(list(each), 1)) for each in (coda.prompts, coda.keys, coda.attentions)
    )
    assert keys[1] @ keys[1].T == pytest.approx(np.eye(6), abs=1e-5)
    prefixes = [
        [np.diag(cosines(query * attentions[block], keys[block])) @ prompts[block] for block in range(2)]
        for query in array(plain(IMAGES))
    ]
    expected = with_prefixes(plain, torch.tensor(np.array(prefixes)).float().view(3, 2, 2, 4, WIDTH))
    torch.testing.assert_close(coda(IMAGES).features, expected)


@pytest.mark.parametrize("method", ["l2p", "dualprompt"])
def test_the_losses_mask_old_classes_and_pull_keys_to_the_frozen_query(
    recipe, tmp_path, on_vit, steps, method
):
    changes = "memory.per_class=0", "scenario.classes=5", "data.augment=[]", "train.label_smoothing=0.1"
    train(recipe(ON_A_VIT[method], **on_vit), tmp_path / "run", *changes)
    learner, (batch,), losses = steps[-1].learner, steps[-1].batches, steps[-1].losses
    logs = log_softmax(array(learner(batch.images, "main").logits)[:, 3:], axis=1)
    expected = -0.9 * logs[np.arange(len(logs)), batch.labels.numpy() - 3].mean() - 0.1 * logs.mean()
    assert losses[f"{method}.classification"] == pytest.approx(expected, abs=1e-4)
    keys, queries = learner.backbones["main"].keys, array(tiny_vit()(learner.normalised(batch.images)))
    gaps = np.sort(1 - cosines(queries, array(keys if method == "l2p" else keys[1])))[:, :5]
    assert losses[f"{method}.pull"] == pytest.approx(0.1 * gaps.sum(1).mean(), abs=1e-4)


class Taught:
    def __init__(self, index, new, taught):
        self.index, self.new, self.taught = index, new, taught


def test_class_statistics_pool_a_class_that_comes_again_and_draw_from_it():
    rng, statistics = (
        np.random.default_rng(0),
        ClassStatistics(Learner(cifar_resnet((4,), 1), [0] * 3, [1] * 3)),
    )
    rows, labels = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 3)) + 5, np.repeat([0, 0, 1], 10)
    for task, part in (
        (Taught(0, range(1), [0]), slice(10)),
        (Taught(1, range(1, 2), [0, 1]), slice(10, 30)),
    ):
        statistics.add(task, torch.tensor(rows[part]).float(), torch.tensor(labels[part]))
    torch.manual_seed(0)
    drawn, theirs = map(array, statistics.sampler(task, 50_000)())
    for label, shrink in ((0, 0.95), (1, 1)):
        own = rows[labels == label]
        assert array(statistics.covariances[label]) == pytest.approx(np.cov(own.T), abs=1e-4)
        assert drawn[theirs == label].mean(0) == pytest.approx(shrink * own.mean(0), abs=0.03)
        assert np.cov(drawn[theirs == label].T) == pytest.approx(np.cov(own.T), abs=0.1)


def test_slca_trains_its_backbone_slowly_and_goes_on_from_the_unaligned_head(recipe, tmp_path, on_vit, steps):
    changes = "memory.per_class=0", "train={momentum: 0, weight_decay: 0}", "data.augment=[]"
    run = train(recipe(ON_A_VIT["slca"], **on_vit), tmp_path / "run", *changes)
    before, after = (each.learner for each in steps[:2])
    batch = steps[0].batches[0]
    torch.nn.functional.cross_entropy(before(batch.images, "main").logits, batch.labels).backward()
    for name, rate in (("head.new", 0.01), ("networks.main.model.cls_token", 0.0001)):
        old, new = before.get_parameter(name), after.get_parameter(name)
        torch.testing.assert_close(new, old - rate * old.grad, atol=1e-7, rtol=1e-5)
    stored = open_stored(run, None, 1, "cpu").saved.model("main")
    assert not stored["state.unaligned_weight"][:3].equal(stored["head.old"])
    assert steps[-1].learner.head.old.equal(stored["state.unaligned_weight"])


def test_slcas_logit_norm_ssiats_drift_eases_complement_and_fetrils_translation():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(2, 5))
    lengths = (np.linalg.norm(logits[:, :3], axis=1) + np.linalg.norm(logits[:, 3:], axis=1)) / 2
    found = normalised_logits(torch.tensor(logits), torch.tensor([0.0, 0, 0, 2, 2]), 0.1)
    assert array(found) == pytest.approx(10 * logits / lengths[:, None])

    means, before, after = (rng.normal(size=(count, 4)) for count in (2, 6, 6))
    weights = np.exp(-cdist(means, before, "sqeuclidean") / 8) + 1e-5
    expected = [np.average(after - before, axis=0, weights=each) for each in weights]
    assert array(drift(*map(torch.tensor, (means, before, after)), 2)) == pytest.approx(np.array(expected))

    known = rng.normal(size=(5, 2, 4))
    complete(filled := torch.tensor(known), torch.tensor([0, 0, 1, 1, 1]))
    known[:2, 1] = softmax(cosines(known[:2, 0], known[2:, 0]), axis=1) @ known[2:, 1]
    assert array(filled) == pytest.approx(known, abs=1e-5)

    means, features = (
        torch.tensor([[0.0, 9], [4, 0], [1, 5]]),
        torch.tensor([[3.0, 1], [5, -1], [0, 5], [2, 5]]),
    )
    moved, labels = with_pseudo_features(means, features, torch.tensor([1, 1, 2, 2]))
    assert (moved.tolist(), labels.tolist()) == ([[-1, 9], [1, 9], *features.tolist()], [0, 0, 1, 1, 2, 2])


def test_ease_weighs_a_classs_own_subspace_most(recipe, tmp_path, on_vit):
    model = package.load(train(recipe(ON_A_VIT["ease"], **on_vit), tmp_path / "run")).model.classifier
    features, means = array(model.features(IMAGES * 50 + 128)["main"]), array(model.learner.head.weight)
    votes = np.stack(
        [cosines(*pair) for pair in zip(np.split(features, 3, 1), np.split(means, 3, 1), strict=True)]
    )
    own = votes[[0, 0, 0, 1, 1, 2, 2], :, np.arange(7)].T
    assert array(model(IMAGES * 50 + 128)) == pytest.approx(
        16 * (own + 0.1 * (votes.sum(0) - own) / 2), abs=1e-3
    )


def test_fecam_is_the_mahalanobis_distance_under_a_shrunk_correlation_matrix(recipe, data, tmp_path):
    predictor = package.load(train(recipe({"fecam": {}}), tmp_path / "run"))
    model = predictor.model.classifier

    def roots(folder):
        views = torch.stack([predictor.viewer(str(file)) for file in folder.iterdir()]).permute(0, 3, 1, 2)
        return views, np.sqrt(array(model.features(views)["main"]))

    views, tests = roots(data / "test/a")
    for label in (0, 6):
        _, own = roots(data / "train" / predictor.classes[label])
        covariance, eye = np.cov(own.T), np.eye(64)
        shrunk = covariance + np.diag(covariance).mean() * eye + covariance[eye == 0].mean() * (1 - eye)
        inverse = np.linalg.inv(shrunk / np.sqrt(np.outer(np.diag(shrunk), np.diag(shrunk))))
        units = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in (tests, own.mean(0)[None])]
        expected = cdist(*units, "mahalanobis", VI=inverse)[:, 0] ** 2
        assert array(model(views))[:, label] == pytest.approx(-16 * expected, rel=0.02, abs=1e-3)


def test_bimecos_memories_hold_the_frozen_weights_once(recipe, tmp_path, on_vit):
    run = open_stored(
        train(recipe(ON_A_VIT["bimeco on lora"], **on_vit), tmp_path / "run", "scenario.classes=5"),
        None,
        1,
        "cpu",
    )
    learner = restore_learner(
        run.method, run.method.plugins, CPU, run.saved.manifest.tasks, run.saved.model("main")
    )
    short, long = (dict(each.named_parameters()) for each in learner.backbones.values())
    assert all((short[name] is long[name]) == ("added" not in name) for name in short)
    assert any(not short[name].equal(long[name]) for name in short)


def test_adapters_under_a_closed_form_head_train_in_task_0_alone(recipe, tmp_path, on_vit):
    run = train(recipe({"ranpac": {"features": 50}, "adapter": {}}, **on_vit), tmp_path / "run")
    assert [len(history_of(run, task)) for task in range(3)] == [2, 0, 0]


@pytest.mark.parametrize("name", ["adapter", "lora", "l2p", "dualprompt", "coda_prompt", "ssiat", "ease"])
def test_another_backbone_is_refused(clt, recipe, name):
    assert f"`{name}` needs one of timm's plain ViTs" in clt("run", recipe({name: {}}), code=2).err
