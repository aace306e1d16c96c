"""What must hold for every built-in plugin."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import EVERY_METHOD, ON_A_VIT, metrics_of, tensors_of, train, write_folders

import clt as package
from clt.method.discovery import installed_plugins
from clt.recipe.loading import load_recipe
from clt.testing import check_plugins
from clt.ui.progress import Progress
from clt.workflows.runs import start

TOLERANCE = 1e-4


def test_the_list_leaves_no_plugin_out():
    built_in = {name for name, entry in installed_plugins().items() if entry.dist.name == "clt"}
    listed = {name for plugins in (EVERY_METHOD | ON_A_VIT).values() for name in plugins}
    assert built_in - listed == {"tensorboard", "wandb"}  # test_loggers.py checks these


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_it_conforms_learns_more_and_predicts_as_it_evaluates_and_exports(clt, tmp_path, method):
    run = check_plugins(EVERY_METHOD[method], tmp_path)
    more = write_folders(tmp_path / "more", ["i", "c"], train=8, test=3, size=(18, 18))
    clt("learn", run, more)
    clt("learn", run, write_folders(tmp_path / "revisit", ["i"], train=6, test=0, size=(17, 17)))
    assert [task["classes"] for task in metrics_of(run)["tasks"]] == [4, 5, 8, 9, 9]

    files = sorted(tmp_path.glob("data/test/*/*.png")) + sorted(more.glob("test/*/*.png"))
    predictor, evaluated = package.load(run, task=3), json.loads(clt("eval", run, "--task", 3, "--json").out)
    predictions = predictor.predict(files, top=9)
    hits = [each["label"] == file.parent.name for each, file in zip(predictions, files, strict=True)]
    assert (
        100 * np.mean(hits) == pytest.approx(evaluated["accuracy"]) == metrics_of(run)["tasks"][3]["accuracy"]
    )

    clt("export", run, "model.onnx", "--task", 3)
    facts = {each.key: json.loads(each.value) for each in onnx.load("model.onnx").metadata_props}
    by_name = [{choice["label"]: choice["probability"] for choice in each["top"]} for each in predictions]
    expected = np.array([[each[name] for name in facts["classes"]] for each in by_name])
    images = np.stack([predictor.viewer(str(file)).permute(2, 0, 1).float().numpy() for file in files])
    exported = onnxruntime.InferenceSession("model.onnx")
    for count in (1, 7, len(files)):
        assert exported.run(None, {"images": images[-count:]})[0] == pytest.approx(
            expected[-count:], abs=TOLERANCE
        )
    assert predictor.predict(files[5])[0]["probability"] == pytest.approx(expected[5].max(), abs=TOLERANCE)


@pytest.mark.parametrize("method", sorted(EVERY_METHOD.keys() - {"lst"}))
def test_it_trains_under_longshortterm(recipe, tmp_path, method):
    fork = {"longshortterm": {"short": {"train.lr": 0.01}}}
    run = train(recipe(EVERY_METHOD[method] | fork), tmp_path / "run", "scenario.classes=5", "train.epochs=1")
    task = metrics_of(run)["tasks"][1]
    assert task["accuracy"] == task["branches"]["short"]["accuracy"]
    long, short = (list(tensors_of(run, f"{name}*").values()) for name in ("long", "short"))
    is_frozen = method in ("simplecil", "ranpac", "stages")
    assert all(map(torch.equal, long, short)) == is_frozen


def test_runs_that_claim_the_same_task_0_train_the_same_weights(recipe, tmp_path):
    by_signature = {}
    for method, plugins in EVERY_METHOD.items():
        loaded = load_recipe(str(recipe(plugins)), ["scenario.classes=3", "train.epochs=1"])
        saved = start(loaded, tmp_path / method, Progress()).task(0)
        branch = saved.manifest.continues
        backbone = f"networks.{saved.manifest.branches[branch][0]}."
        tensors = [
            t for name, t in sorted(saved.model(branch).items()) if name.startswith((backbone, "head."))
        ]
        names, first = by_signature.setdefault(json.dumps(saved.manifest.first_task), ([], tensors))
        names.append(method)
        assert all(map(torch.equal, first, tensors)), names
    sharing = {frozenset(names) for names, _ in by_signature.values()}
    assert any({"lucir", "bimeco", "aanet", "dde"} <= names and "cwd" not in names for names in sharing)
    assert any({"replay", "icarl", "der", "finetune"} <= names for names in sharing)


@pytest.mark.parametrize(
    ("plugins", "changes", "reason"),
    [
        (
            {"icarl": {}, "finetune": {}},
            {},
            "'icarl' needs at least 1 exemplar(s) of each class, and the memory keeps 0",
        ),
        ({"bic": {}}, {"memory.per_class": 1}, "'bic' needs at least 2"),
        ({"finetune": {}, "joint": {}}, {}, "both claim the role 'exemplar_quota'"),
        ({"der": {}, "ewc": {}}, {}, "both claim the role 'growth'"),
        ({"mda": {}, "mixing": {}}, {}, "both claim the role 'mixing'"),
        ({"podnet": {}, "derpp": {}}, {}, "both claim the role 'classification_loss'"),
        ({"der": {}, "bimeco": {"guidance": "importance"}}, {}, "no other plugin grows"),
        ({"aanet": {}}, {"model.backbone": "vit_tiny_convstem"}, "stages of a ResNet"),
        ({"dualnet": {}}, {"model.backbone": "vit_tiny_convstem"}, "is a ResNet"),
    ],
)
def test_what_cannot_work_is_refused_before_training(recipe, clt, tmp_path, plugins, changes, reason):
    assert reason in clt("run", recipe(plugins, **changes), code=2).err
    assert not (tmp_path / "runs").exists()
