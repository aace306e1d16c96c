"""Whole processes on a CPU: start, data, training, herding, evaluation and, for clt, checkpoints."""

from collections.abc import Iterator

from benchmarks.bench import Bench, Row
from benchmarks.processes import Work

PEERS = ["plain", "avalanche"]
METHODS = {
    "replay": ("device=cpu", "plugins={lucir: null, replay: {}}"),
    "LUCIR": ("device=cpu", "plugins.lucir.imprint=false"),
}
# The papers' own methods as their full-scale recipes have them, which the mini recipes soften.
SEPARABLE = "plugins.bimeco.separable=true"
FULL_POOL = (
    "plugins.mda.augmenters=[randaugment, jitter, erase]",
    "plugins.vitil={distill: 3, classifier_lr: 10, finetune_lr: 1}",
)
# These hide instructions from the libraries, as on a Cascade Lake and on a Zen 3.
AVX512 = {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_VNNI"}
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


def avx512(bench: Bench) -> Iterator[Row]:
    return _without_bfloat16(bench, "AVX-512 without bfloat16", AVX512, ["plain"])


def avx2(bench: Bench) -> Iterator[Row]:
    return _without_bfloat16(bench, "AVX2 only", AVX2, PEERS)


def _without_bfloat16(
    bench: Bench, title: str, environment: dict[str, str], rivals: list[str]
) -> Iterator[Row]:
    share = bench.cifar_share(classes=4, train=250)
    for name, method in METHODS.items():
        work = Work("mini", (*share, *method, "train.epochs=20"), environment)
        yield bench.race(f"ResNet-32, {name}, {title}", work, rivals, 1.4)


def papers(bench: Bench) -> Iterator[Row]:
    share = *bench.cifar_share(classes=8, train=125), "device=cpu", "train.epochs=10"
    as_transcribed = "plugins.bimeco.short_weight=1", "plugins.bimeco.whole_head=false"
    bimeco = Work("mini_bimeco", (*share, *as_transcribed, "plugins.lucir.imprint=false", SEPARABLE))
    yield bench.race("LUCIR + BiMeCo, twin ResNet-32", bimeco, ["plain-bimeco"], 2)
    lst = Work("mini_lst", (*share, *FULL_POOL, "train.epochs=20", "plugins.vitil.finetune_epochs=13"))
    yield bench.race("LongShortTerm + MDA, ResNet-32", lst, ["plain-lst"], 2)


def online(bench: Bench) -> Iterator[Row]:
    """The stream's first two tasks. Both sides are scored only at a task's end."""
    share = f"data.root={bench.cifar}", "device=cpu", "scenario={classes: 10, evaluations: 1}"
    bench.workers["avalanche-online"] = 0  # it would start them anew for every ten images
    yield bench.race("Online replay", Work("online_cifar100", share), ["avalanche-online"], 2)


WITH_AVALANCHE = [resnet32, resnet18, avx2, online]
