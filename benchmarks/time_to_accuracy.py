"""A whole run of another network and method, against the field's baseline in the plain loop."""

from collections.abc import Iterator

from benchmarks.bench import Bench, Row
from benchmarks.processes import Work, run_rival
from clt.method.method import Method
from clt.recipe.loading import load_recipe
from clt.workflows.plan import make_plan

YARDSTICK = "lucir_resnet32_cifar100_s10"
STRETCH = "train.epochs=2", "scenario={classes: 12, first: 6, increment: 6}"


def fast_cifar100(bench: Bench) -> Iterator[Row]:
    """The plain loop's time is projected from its rates in a first and a later task."""
    data = f"data.root={bench.cifar}", "device=cpu"
    loaded, plain = load_recipe(YARDSTICK, data), run_rival("plain", 0, Work(YARDSTICK, (*data, *STRETCH)))
    plan = make_plan(Method(loaded.recipe, loaded.places))
    projected = sum(plan.images_to_train(task) / plain.rate(min(1, task)) for task in range(len(plan.tasks)))
    ours = bench.clt(Work("fast_cifar100", data))
    theirs = f"{YARDSTICK}: {plain.rate(0):.0f} and {plain.rate(1):.0f} images/s, so {projected:,.0f} s"
    yield Row("fast_cifar100", str(ours), theirs, f"{projected / ours.seconds:.1f}x", "25x, at 70%")
