"""Whole processes on a CPU: start, data, training, herding, evaluation and, for clt, checkpoints."""

from collections.abc import Iterator

from benchmarks.bench import Bench, Row
from benchmarks.processes import Work

PEERS = ["plain", "avalanche"]
METHODS = {
    "replay": ("device=cpu", "plugins={lucir: null, replay: {}}"),
    "LUCIR": ("device=cpu", "plugins.lucir.imprint=false"),
}
# Hides AVX-512, and with it bfloat16, from every library.
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def mini(bench: Bench) -> Iterator[Row]:
    """The mini protocol in full. clt also imprints, which the plain loop does not."""
    work = Work("mini", (f"data.root={bench.cifar}", "device=cpu"))
    yield bench.race("Mini protocol, LUCIR", work, ["plain"], 1.8)


def resnet32(bench: Bench) -> Iterator[Row]:
    share = bench.cifar_share(classes=20, train=100)
    for name, method in METHODS.items():
        yield bench.race(f"ResNet-32, {name}", Work("mini", (*share, *method)), PEERS, 2)


def resnet18(bench: Bench) -> Iterator[Row]:
    share = *bench.cifar_share(classes=4, train=125), "model.backbone=resnet18_cifar", "train.epochs=20"
    for name, method in METHODS.items():
        yield bench.race(f"ResNet-18, {name}", Work("mini", (*share, *method)), PEERS, 2.7)


def without_bfloat16(bench: Bench) -> Iterator[Row]:
    share = bench.cifar_share(classes=4, train=250)
    for name, method in METHODS.items():
        work = Work("mini", (*share, *method, "train.epochs=20"), AVX2)
        yield bench.race(f"ResNet-32, {name}, AVX2 only", work, PEERS, 1.4)


def papers(bench: Bench) -> Iterator[Row]:
    share = *bench.cifar_share(classes=8, train=125), *METHODS["LUCIR"][:1], "train.epochs=10"
    bimeco = Work("mini_bimeco", (*share, "plugins.lucir.imprint=false"))
    yield bench.race("LUCIR + BiMeCo, twin ResNet-32", bimeco, ["plain-bimeco"], 2)
    lst = Work("mini_lst", (*share, "train.epochs=20", "plugins.vitil.finetune_epochs=13"))
    yield bench.race("LongShortTerm + MDA, ResNet-32", lst, ["plain-lst"], 2)
