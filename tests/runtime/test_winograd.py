import pytest
import torch
from helpers import history_of, train
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from clt.runtime import winograd
from clt.runtime.device import Runtime


@pytest.fixture
def taken(monkeypatch):
    """The filters' shapes, for each convolution that Winograd's algorithm ran."""
    shapes, convolve = [], winograd.convolve
    monkeypatch.setattr(
        winograd, "convolve", lambda maps, weight: shapes.append(weight.shape) or convolve(maps, weight)
    )
    return shapes


def direct(maps, weight):
    return F.conv2d(maps.double(), weight.double(), padding=1).float()


def assert_near(found, expected):
    for one, other in zip(found, expected, strict=True):
        torch.testing.assert_close(one, other, rtol=0, atol=5e-5 * other.abs().max().item())


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 40), *[st.integers(1, 18)] * 4, st.booleans())
def test_values_and_gradients_are_the_direct_sums(count, inputs, outputs, height, width, channels_last):
    torch.manual_seed(0)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    maps = torch.randn(count, inputs, height, width).to(memory_format=layout).requires_grad_()
    weight = torch.randn(outputs, inputs, 3, 3).to(memory_format=layout).requires_grad_()
    pull = torch.randn(count, outputs, height, width)

    def results(convolve):
        return (result := convolve(maps, weight)), *torch.autograd.grad(result, (maps, weight), pull)

    assert_near(results(winograd.convolve), results(direct))


def test_a_gradient_can_be_differentiated_again():
    torch.manual_seed(0)
    both = torch.randn(3, 4, 6, 5, requires_grad=True), torch.randn(2, 4, 3, 3, requires_grad=True)

    def second(convolve):
        first = torch.autograd.grad(convolve(*both).square().sum(), both, create_graph=True)
        return torch.autograd.grad(sum(each.square().sum() for each in first), both)

    assert_near(second(winograd.convolve), second(direct))


@pytest.mark.parametrize(
    ("change", "is_taken"),
    [
        ({}, True),
        ({"bias": False}, True),
        ({"stride": 2}, False),
        ({"padding": 0}, False),
        ({"padding": "same"}, False),
        ({"padding_mode": "reflect"}, False),
        ({"dilation": 2}, False),
        ({"groups": 2}, False),
        ({"kernel_size": 5}, False),
        ({"out_channels": 8}, False),
    ],
)
def test_any_layer_trains_as_it_did(taken, change, is_taken):
    torch.manual_seed(0)
    layer = nn.Conv2d(**{"in_channels": 48, "out_channels": 64, "kernel_size": 3, "padding": 1} | change)
    maps = torch.randn(5, 48, 8, 7)

    def results():
        result = layer(maps).mul_(2)
        return result, *torch.autograd.grad(result.square().sum(), list(layer.parameters()))

    with winograd.Winograd(32, 64):
        found = results()
    assert bool(taken) == is_taken
    assert_near(found, results())


def test_a_run_has_the_same_losses_with_it_and_without(recipe, tmp_path, taken, monkeypatch):
    # At a real rate, rounding alone sends tiny BatchNorm networks apart within a few steps.
    common, losses = ("precision=float32", "train.lr=0.000001", "data.image_size=32", "device=cpu"), []
    for processor in ("DEFAULT", "AVX2"):
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda name=processor: name)
        run = train(recipe(), tmp_path / processor, *common, "scenario.classes=5")
        losses.append(history_of(run, 1)[-1]["losses"])
        assert bool(taken) == (processor == "AVX2")
    assert losses[1] == pytest.approx(losses[0], rel=0.005, abs=0.0005)


@pytest.mark.parametrize(("channels", "is_taken"), [(64, False), (128, True)])
def test_with_avx512_it_takes_only_wider_layers(taken, monkeypatch, channels, is_taken):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    runtime = Runtime(torch.device("cpu"), torch.float32, compiled=False, workers=0, micro_batch=None)
    runtime.encode_step(nn.Conv2d(channels, channels, 3, padding=1), torch.randn(4, channels, 8, 8))
    assert bool(taken) == is_taken
