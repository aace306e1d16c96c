from pathlib import Path

import pytest
import timm
import torch
from helpers import metrics_of, train
from torch.nn.functional import interpolate

from clt.api import Plugin, hookimpl
from clt.models.catalog import build_backbone
from clt.models.folding import frozen_copy
from clt.models.learner import Learner
from clt.models.resnet import NarrowBatchNorm
from clt.recipe.schema import Model
from clt.store.run_folder import RunFolder


def built(name, size):
    torch.manual_seed(0)
    return build_backbone(Model(backbone=name), size, download=False)


@pytest.mark.parametrize(
    ("name", "size", "published"),
    [
        ("resnet32", 32, pytest.approx(0.46e6, rel=0.02)),
        ("resnet18_cifar", 32, 11_168_832),
        ("vit_tiny_convstem", 224, pytest.approx(5e6, rel=0.05)),
        ("vit_mini_convstem", 32, pytest.approx(2e6, rel=0.05)),
    ],
)
def test_parameter_counts(name, size, published):
    assert sum(parameter.numel() for parameter in built(name, size).parameters()) == published


@pytest.mark.parametrize(
    "name",
    ["resnet32", "vit_tiny_convstem", "resnet26d", "mobilenetv3_small_050", "test_vit", "test_convnext"],
)
def test_a_folded_copy_gives_the_same_features_and_maps(name):
    backbone, images = built(name, 32), torch.randn(4, 3, 32, 32)
    backbone(images * 2 + 1)  # moves BatchNorm's statistics off their defaults
    features = backbone.eval()(images).features
    backbone.keep_maps = True
    expected = backbone(images)
    assert features.shape == (4, backbone.width)
    assert {each.ndim for each in expected.maps} == {4}
    torch.testing.assert_close(expected.features, features)
    torch.testing.assert_close(frozen_copy(backbone)(images), expected, atol=1e-4, rtol=1e-3)


def test_a_narrow_batchnorm_trains_as_torchs_does(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    torch.manual_seed(0)
    maps = torch.randn(3, 20, 5, 4).double().to(memory_format=torch.channels_last).requires_grad_()
    target = torch.randn_like(maps)

    def results(norm):
        output = norm.double()(maps)
        assert output.is_contiguous(memory_format=torch.channels_last)
        loss = (output.relu_() - target).square().sum()
        first = torch.autograd.grad(loss, (maps, norm.weight, norm.bias), create_graph=True)
        return output, first, torch.autograd.grad(first[1].square().sum(), maps), norm.state_dict()

    torch.testing.assert_close(results(NarrowBatchNorm(20)), results(torch.nn.BatchNorm2d(20)))


@pytest.mark.parametrize("name", ["resnet18", "resnet18_slim"])
def test_folding_leaves_no_batchnorm_in_a_resnet(name):
    assert "BatchNorm" not in repr(frozen_copy(built(name, 32)))


@pytest.mark.parametrize("name", ["resnet18", "seresnet50"])
def test_a_rearranged_timm_resnet_computes_the_same(name, monkeypatch):
    original, images = (
        timm.create_model(name, num_classes=0, zero_init_last=False).eval(),
        torch.randn(2, 3, 64, 64),
    )
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: original)
    torch.testing.assert_close(built(name, 64).eval()(images).features, original(images))


def test_pretrained_weights_are_fetched_once_and_then_come_from_the_run(recipe, tmp_path, monkeypatch):
    def create(name, pretrained, **options):
        fetches.append(pretrained)
        model = real(name, **options)
        model.conv1.weight.data.fill_(0.25 * pretrained)
        return model

    fetches, real = [], timm.create_model
    monkeypatch.setattr(timm, "create_model", create)
    path = recipe(model={"backbone": "resnet18", "pretrained": True})
    run = train(path, tmp_path / "run", "train.epochs=0", "scenario.classes=5")
    assert (sum(fetches), len(metrics_of(run)["tasks"])) == (1, 2)
    assert RunFolder(run).task(1).model("main")["networks.main.stem.0.weight"].eq(0.25).all()


def test_images_are_normalised_channel_by_channel():
    images = torch.randint(256, (2, 3, 5, 7)).byte()
    mean, std = torch.tensor([0.1, 0.2, 0.3]), torch.tensor([0.5, 0.4, 0.2])
    result = Learner(built("resnet8", 32), mean.tolist(), std.tolist()).normalised(images)
    torch.testing.assert_close(result, (images / 255 - mean[:, None, None]) / std[:, None, None])


@pytest.mark.parametrize("pretrained", [False, True])
def test_a_cosine_head_frees_the_features_sign_unless_pretraining_fixed_it(pretrained):
    backbone = built("resnet8", 32)
    backbone.pretrained = pretrained
    Learner(backbone, [0] * 3, [1] * 3).use_cosine_head()
    assert backbone(torch.randn(4, 3, 32, 32)).features.ge(0).all() == pretrained


def test_a_size_that_the_backbone_cannot_take_is_refused_before_anything_is_written(clt, recipe, data, tiny):
    too_small = recipe(**(settings := {"model.backbone": "fast_trunk_slim", "data.image_size": 8}))
    message = "data.image_size is 8, which 'fast_trunk_slim' cannot take. Its usual size is 32."
    assert message in clt("run", too_small, "--out", "run", code=2).err
    assert message in clt("run", too_small, "--dry-run", code=2).err
    sweep = recipe(name="sweep", sweep={"variants": [{"name": "Small", **settings}]})
    assert f"In 'Small': {message}\n" in clt("run", sweep, "--out", "run", code=2).err
    refusal = clt("learn", "run", data, *tiny, "--set", "data.image_size=16", code=2).err
    assert "'test_convnext' cannot take" in refusal
    assert not Path("run").exists()


def test_a_plugin_may_enlarge_images_that_are_too_small_for_the_backbone(recipe, install):
    class Enlarging(Plugin):
        @hookimpl
        def build_model(self, learner):
            for backbone in learner.backbones.values():
                backbone.register_forward_pre_hook(lambda _, inputs: interpolate(inputs[0], scale_factor=4))

    install(enlarging=Enlarging)
    settings = {"model.backbone": "test_convnext", "data.image_size": 8, "train.epochs": 1}
    assert metrics_of(train(recipe({"replay": {}, "enlarging": {}}, **settings), "run"))["finished"]
