"""What a kept model says of itself: left-out accuracy, `known`, `info`, `audit` and its exports."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from helpers import contents, metrics_of, photos, scene
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scipy.stats import binomtest

import clt as package
from clt.api import left_out_cosines
from clt.evaluation import left_out
from clt.evaluation.familiarity import Familiarity
from clt.evaluation.metrics import likely_range
from clt.store.tensors import under
from clt.ui.progress import PlainProgress
from clt.workflows.predictor import Predictor
from clt.workflows.stored import open_stored
from clt_plugins.frozen import BalancedRidge


@pytest.mark.parametrize("boost", [0, 4])
@pytest.mark.parametrize("size", [1, 3, 12])
def test_leaving_a_group_out_equals_fitting_without_it(size, boost):
    rng = np.random.default_rng(size)
    labels = rng.permutation(np.repeat([0, 1, 2, 3], [30, 15, 14, 1]))
    rows, groups = rng.normal(size=(60, 8)) + labels[:, None], np.arange(60).reshape(-1, size)
    members = np.eye(4)[labels]
    totals = [torch.tensor(each) for each in (rows.T @ rows, members.T @ rows, members.sum(0)[:, None])]
    arguments = torch.tensor(rows[groups]), torch.tensor(labels[groups])
    logits, cosines = (
        BalancedRidge(0.3, boost, *totals).left_out(*arguments),
        left_out_cosines(*totals[1:], *arguments),
    )
    for at, group in enumerate(groups):
        rest, theirs = np.delete(rows, group, 0), np.delete(labels, group)
        means = np.stack([rest[theirs == c].mean(0) if c in theirs else np.zeros(8) for c in range(4)])
        scatter = (rest - means[theirs]).T @ (rest - means[theirs])
        matrix = scatter + 15 * means.T @ means + 0.3 * (rows**2).sum(1).mean() * np.eye(8)
        boosts = (1 + boost / np.bincount(theirs, minlength=4).clip(1)) / (1 + boost / 15)
        assert logits[at].numpy() == pytest.approx(
            rows[group] @ np.linalg.solve(matrix, 15 * means.T) * boosts, abs=1e-4
        )
        lengths = np.outer(np.linalg.norm(rows[group], axis=1), np.linalg.norm(means, axis=1)) + 1e-12
        assert cosines[at].numpy() == pytest.approx(rows[group] @ means.T / lengths, abs=1e-6)


def test_every_photo_trains_none_is_stored_and_a_burst_cannot_vouch_for_itself(clt, tiny):
    for seed in range(24):  # the classes are arbitrary, so only a photo's own near copies could give it away
        (folder := Path("bursts", "ab"[seed % 2])).mkdir(parents=True, exist_ok=True)
        for quality in (80, 90, 95):
            Image.fromarray(np.asarray(scene(seed))).save(folder / f"{seed}-{quality}.jpg", quality=quality)
    result = json.loads(
        clt(
            "learn", "shop", "bursts", *tiny, "--set", "plugins.ranpac={features: 500, ridge: 1e-4}", "--json"
        ).out
    )
    assert [each["images"] for each in result["delivered"]] == [36, 36] and result["images"] == 72
    assert result["accuracy"] < 75 < package.evaluate("shop", "bursts")["accuracy"]
    assert result["likely"] == likely_range(result["accuracy"], 24)
    assert package.evaluate("shop")["accuracy"] == result["accuracy"]
    assert not any(mark in each for each in contents("shop").values() for mark in (b"JFIF", b"\x89PNG"))


@pytest.mark.parametrize(("right", "trials"), [(3, 3), (0, 7), (45, 50)])
def test_the_likely_range_is_wilsons(right, trials):
    expected = binomtest(right, trials).proportion_ci(method="wilson")
    assert likely_range(100 * right / trials, trials) == pytest.approx(
        [100 * each for each in expected], abs=0.01
    )


def test_a_large_run_is_scored_on_a_sample_and_says_so(clt, tiny, monkeypatch):
    monkeypatch.setattr(left_out, "SCORING_LOGITS", 40)
    monkeypatch.setattr(PlainProgress, "seconds_between_updates", 0)
    result = clt("learn", "shop", photos("january", {"a": 30, "b": 30}), *tiny)
    assert "60 of 60 images" in result.err
    out = result.out
    assert "21 images of a sample" in out and "Learned 60 photos" in out


def test_a_dry_run_and_info_tell_what_comes_and_what_got_worse(clt, tiny):
    assert (
        "It would learn 16 photos"
        in clt("learn", "shop", photos("january", {"cup": 8, "hat": 8}), *tiny, "--dry-run").out
    )
    assert not Path("shop").exists()
    clt("learn", "shop", "january", *tiny)
    photos("x", {"cup": 9}, seed=1).joinpath("cup").rename(photos("february", {"hat": 2}, seed=2) / "mug")
    shutil.copy("january/hat/0.png", "february/hat/again.png")
    before, plan = contents("shop"), package.learn("shop", "february", dry_run=True)
    assert [(each["name"], each["is_new"], each["images"]) for each in plan["delivered"]] == [
        ("hat", False, 2),
        ("mug", True, 9),
    ]
    assert "Left out 1 image" in plan["notes"][0] and contents("shop") == before
    out = clt("learn", "shop", "february").out
    assert re.search(r"cup: from \d+% to \d+% right, of 8 photos", out) and "cup is taken for mug" in out
    info = json.loads(clt("info", "shop", "--json").out)
    assert [(each["name"], each["images"], each["since_task"]) for each in info["classes"]] == [
        ("cup", 8, 0),
        ("hat", 10, 0),
        ("mug", 9, 1),
    ]
    assert [(each["new_classes"], each["images"]) for each in info["tasks"]] == [
        (["cup", "hat"], 16),
        (["mug"], 11),
    ]
    assert info["bytes"] == sum(map(len, contents("shop").values()))
    assert info["scores"]["accuracy"] == metrics_of("shop")["tasks"][1]["accuracy"]


def test_audit_finds_a_swapped_label_and_its_page_keeps_names_as_text(clt, tiny):
    photos("january", {"<b>cup": 12, "hat": 12})
    for name in "01":
        Path(f"january/hat/{name}.png").rename(f"january/<b>cup/wrong-{name}.png")
    clt("learn", "shop", "january", *tiny)
    Path("january/<b>cup/wrong-1.png").unlink()
    found = json.loads(clt("audit", "shop", "--json", "--html", "page.html").out)
    assert found == package.audit("shop")
    assert sorted((Path(each["path"]).name, each["label"], each["suggested"]) for each in found) == [
        (f"wrong-{name}.png", "<b>cup", "hat") for name in "01"
    ]
    page = Path("page.html").read_text()
    assert (page.count("<img"), page.count("is gone"), page.count("<b>")) == (1, 1, 0)
    assert "wrong-0.png" in clt("audit", "shop").out


@pytest.mark.parametrize("count", [5, 30, 400])
def test_the_threshold_keeps_new_images_of_the_runs_own_kind_however_few_it_has(count):
    angles = 0.6 + 0.1 * torch.randn(300, count + 200, generator=torch.Generator().manual_seed(0))
    kept = [
        (each[count:] >= Familiarity.fitted(torch.eye(2), each[:count]).threshold).float().mean()
        for each in angles.cos()
    ]
    assert 0.98 < np.mean(kept) < 0.999


def test_a_stranger_is_not_known_to_predict_or_to_either_export(clt, tiny):
    clt("learn", "shop", photos("january", {"cup": 12, "hat": 12}), *tiny)
    files = sorted(photos("inbox", {"cup": 1, "hat": 1, "stranger": 1}, seed=1).rglob("*.png"))
    predictor = package.load("shop")
    predictions = predictor.predict(files)
    assert [each["known"] for each in predictions] == [True, True, False]
    assert [line.split(",")[-1] for line in clt("predict", "shop", "inbox", "--csv").out.split()] == [
        "known",
        "true",
        "true",
        "false",
    ]
    views = torch.stack([predictor.viewer(str(file)) for file in files]).permute(0, 3, 1, 2).float()
    clt("export", "shop", "shop.onnx")
    assert onnxruntime.InferenceSession("shop.onnx").run(["known"], {"images": views.numpy()})[
        0
    ].tolist() == [True, True, False]

    for _ in range(2):  # it may replace its own file
        package.export("shop", "shop.safetensors")
    with safe_open("shop.safetensors", "pt") as file:
        facts = {key: json.loads(each) for key, each in file.metadata().items()}
    tensors, model = (
        load_file("shop.safetensors"),
        timm.create_model(facts["settings"]["model.backbone"], num_classes=0),
    )
    model.load_state_dict(under("backbone.model.", tensors))
    mean, std = (torch.tensor(facts["preprocessing"][key]).view(3, 1, 1) for key in ("mean", "std"))
    units = torch.nn.functional.normalize(model.eval()((views / 255 - mean) / std))
    logits = (4 * units @ tensors["head.projection"]).relu() @ torch.cat(
        [tensors["head.old"], tensors["head.new"]]
    ).T
    assert (logits / facts["temperature"]).softmax(1).amax(1).tolist() == pytest.approx(
        [each["probability"] for each in predictions], abs=0.02
    )
    assert ((units @ tensors["known.means"].T).amax(1) >= tensors["known.threshold"]).tolist() == [
        True,
        True,
        False,
    ]
    assert "not a file of this kind" in clt("export", "shop", "shop/task-000/main.safetensors", code=2).err


def test_a_new_run_follows_its_precision_and_stays_near_float32(clt, tiny):
    photos("january", {"cup": 8, "hat": 8})
    for precision in ("float32", "bfloat16"):
        clt("learn", precision, "january", *tiny, "--set", f"precision={precision}")
    exact, lowered = (
        [each["probability"] for each in package.load(run).predict("january")]
        for run in ("float32", "bfloat16")
    )
    assert lowered == pytest.approx(exact, abs=0.02) and lowered != pytest.approx(exact, abs=1e-6)
    strangers, exported = (
        photos("inbox", dict.fromkeys("uvwxyz", 1)),
        Predictor(open_stored(Path("bfloat16"), None, None, "cpu"), torch.float32),
    )
    pairs = zip(
        *(
            [each["probability"] for each in model.predict(strangers)]
            for model in (package.load("bfloat16"), exported)
        ),
        strict=True,
    )
    gaps = [abs(ours - theirs) for ours, theirs in pairs if theirs < 0.85]
    assert gaps and max(gaps) < 1e-4  # close calls are made in float32


def test_what_predict_has_answered_survives_a_stop_as_valid_json(clt, tiny, monkeypatch):
    def stopped(*arguments):
        yield next(real(*arguments))
        raise KeyboardInterrupt

    clt("learn", "shop", photos("january", {"cup": 4, "hat": 4}), *tiny)
    real = Predictor.stream
    monkeypatch.setattr(Predictor, "stream", stopped)
    assert [
        each["label"] for each in json.loads(clt("predict", "shop", "january", "--json", code=130).out)
    ] == ["cup"]


def test_patch_mean_joins_the_class_token_and_an_inner_blocks_patches(clt):
    torch.manual_seed(0)
    model = timm.create_model("test_vit", num_classes=0, img_size=80).eval()
    save_file(model.state_dict(), "model.safetensors")
    settings = {
        "model": {"backbone": "test_vit", "weights": "."},
        "data.image_size": 80,
        "precision": "float32",
    }
    package.learn("shop", photos("january", {"cup": 4, "hat": 4}), settings=settings)
    classifier, images = package.load("shop").model.classifier, 255 * torch.rand(2, 3, 80, 80)
    inputs, seen = classifier.learner.normalised(images), []
    model.blocks[-4].register_forward_hook(lambda *arguments: seen.append(arguments[2][:, 1:]))
    token = model(inputs)
    mean = ((seen[0] - seen[0].mean(2, keepdim=True)) / seen[0].std(2, correction=0, keepdim=True)).mean(1)
    expected = torch.cat([each / each.norm(dim=1, keepdim=True) for each in (token, mean)], dim=1)
    torch.testing.assert_close(classifier.features(images)["main"], expected, atol=1e-4, rtol=0)
    assert package.export("shop", "shop.onnx")["classes"] == ["cup", "hat"]


def test_a_trained_backbone_knows_its_own_by_its_exemplars_or_says_that_it_cannot(clt, recipe, data):
    for name, share in (("calibrated", 0.2), ("plain", 0)):
        clt("run", recipe(), "--out", name, "--set", f"data.calibration={share}")
    kept, unsure = (
        [each["known"] for each in package.load(name).predict(data / "test")]
        for name in ("calibrated", "plain")
    )
    assert np.mean(kept) > 0.9 and set(unsure) == {None}
