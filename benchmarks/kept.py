"""A model that is kept for years: its accuracy and speed beside a script's, and what it says of itself."""

import json
import random
import time
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

import clt
from benchmarks.bench import Bench, Row
from benchmarks.processes import run_process
from clt.data.samples import Samples
from clt.evaluation.inference import Inference
from clt.models.learner import Learner

SCRIPT = "benchmarks.rivals.script"
RACED, SWAPPED = 1000, 0.05


def against_script(bench: Bench) -> Iterator[Row]:
    """The photo set's classes in ten deliveries, where the script learns them at once."""
    train, test = bench.photo_set("train"), _linked(bench, bench.photo_set("test"))
    _, _, output = run_process([SCRIPT, str(_linked(bench, train)), str(test), "ridge", "logistic"])
    heads = json.loads(output)
    theirs = "the script: " + ", ".join(f"{head} {accuracy:.2f}%" for head, accuracy in heads.items())
    for recipe, target in (("photos", "+0"), ("photos_accurate", "+5")):
        run = bench.new_folder()
        for names in np.array_split(sorted({name for _, name in train}), 10):
            clt.learn(run, _linked(bench, (pair for pair in train if pair[1] in names)), recipe)
        ours = clt.evaluate(run, test)["accuracy"]
        yield Row(
            f"{recipe}, ten deliveries", f"{ours:.2f}%", theirs, f"{ours - max(heads.values()):+.2f}", target
        )


def script_race(bench: Bench) -> Iterator[Row]:
    train, test = (
        str(_linked(bench, random.Random(0).sample(bench.photo_set(each), RACED)))
        for each in ("train", "test")
    )
    clt.learn(bench.new_folder(), _linked(bench, bench.photo_set("train")[:2]))  # a download is not timed
    run = str(bench.new_folder())
    learning, predicting = (
        run_process(["clt", "learn", run, train])[0],
        run_process(["clt", "predict", run, test, "--csv"])[0],
    )
    theirs = run_process([SCRIPT, train, test, "ridge"])[0]
    ours, ratio = f"{learning:.1f} s and {predicting:.1f} s", f"{theirs / (learning + predicting):.2f}x"
    yield Row(
        f"learn {RACED:,} photos, then predict as many",
        ours,
        f"the script: {theirs:.1f} s",
        ratio,
        "2x; 1x without bfloat16",
    )
    one = median(
        run_process(["clt", "predict", run, str(bench.photo_set("test")[0][0])])[0] for _ in range(5)
    )
    yield Row("predict on one photo", f"{one:.2f} s", "", "", "")


def trust(bench: Bench) -> Iterator[Row]:
    """`known` with --photos as the strangers, and `audit` after some labels are swapped."""
    train, rng = bench.photo_set("train"), random.Random(0)
    clt.learn(run := bench.new_folder(), _linked(bench, train))
    own, others = (
        100 * np.mean([each["known"] for each in clt.load(run).predict(files) if "error" not in each])
        for files in ([file for file, _ in bench.photo_set("test")], bench.photo_files())
    )
    yield Row(
        "known",
        f"keeps {own:.1f}% of the test photos",
        f"refuses {100 - others:.1f}% of the strangers",
        "",
        "95%, 90%",
    )
    names, swapped = {name for _, name in train}, dict(rng.sample(train, round(SWAPPED * len(train))))
    wrong = {file: rng.choice(sorted(names - {name})) for file, name in swapped.items()}
    clt.learn(run := bench.new_folder(), _linked(bench, (dict(train) | wrong).items()))
    found = sum(Path(each["path"]).resolve() in wrong for each in clt.audit(run)[: len(wrong)])
    yield Row(f"audit's first {len(wrong)}", f"{found} were swapped", "", f"{found / len(wrong):.0%}", "80%")


def many_classes(bench: Bench) -> Iterator[Row]:
    """The large run's features are synthetic, and the ten photos that are timed are real."""
    run, rng = bench.new_folder(), np.random.default_rng(0)

    def synthetic(_: Inference, learner: Learner, samples: Samples, *__: object) -> dict[str, torch.Tensor]:
        labels, width = samples.labels, learner.width
        return {"main": torch.randn(labels.max() + 1, width)[labels] + torch.randn(len(labels), width)}

    with patch.object(Inference, "features", synthetic):
        clt.learn(run, _noise(bench, rng, range(10_000), 5))
    ten = _linked(bench, ((file, "new") for file in bench.photo_files()[:10]))
    seconds, peak, _ = run_process(["clt", "learn", str(run), str(ten)])
    yield Row(
        "Ten photos for a run of 10,000 classes and 50,000 images",
        f"{seconds:.1f} s, {peak:,.0f} MB",
        "",
        "",
        "10 s beyond start-up, 2 GB",
    )


def many_deliveries(bench: Bench) -> Iterator[Row]:
    """Each is one class of ten images. Three first deliveries and the last three are timed."""
    run, rng, seconds = bench.new_folder(), np.random.default_rng(0), []
    for index in range(200):
        delivery = _noise(bench, rng, [index], 10)
        if index < 3:
            seconds.append(run_process(["clt", "learn", str(bench.new_folder()), str(delivery)])[0])
        if index >= 197:
            seconds.append(run_process(["clt", "learn", str(run), str(delivery)])[0])
        else:
            clt.learn(run, delivery)
    first, last = median(seconds[:3]), median(seconds[3:])
    yield Row(
        "The 200th delivery", f"{last:.1f} s", f"a first: {first:.1f} s", f"{last / first:.2f}x", "1.5x"
    )
    started = time.perf_counter()
    clt.forget(run, classes="0")
    yield Row("Forgetting the first of those classes", f"{time.perf_counter() - started:.1f} s", "", "", "")


def _linked(bench: Bench, labelled: Iterable[tuple[Path, str]]) -> Path:
    root = bench.new_folder()
    for index, (file, name) in enumerate(labelled):
        (root / name).mkdir(parents=True, exist_ok=True)
        (root / name / f"{index}.jpg").symlink_to(file)
    return root


def _noise(bench: Bench, rng: np.random.Generator, classes: Iterable[int], count: int) -> Path:
    root = bench.new_folder()
    for label, index in product(classes, range(count)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(
            root / str(label) / f"{index}.png"
        )
    return root
