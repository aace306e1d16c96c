"""`clt learn` and `clt predict` with the `photos` recipe, whose weights are downloaded on the first use."""

import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

import clt
from benchmarks.bench import Bench, Row
from benchmarks.processes import run_process
from clt.recipe.loading import load_recipe

PREDICTED = 1000
BARE_BATCH = 16


def three_deliveries(bench: Bench) -> Iterator[Row]:
    run = bench.new_folder()
    for month in np.array_split(sorted(bench.cifar_folders(9, 30, 0).glob("train/*")), 3):
        (delivery := bench.new_folder()).mkdir()
        for folder in month:
            folder.rename(delivery / folder.name)
        clt.learn(run, delivery)
    size = sum(file.stat().st_size for file in run.rglob("*") if file.is_file())
    yield Row("Three deliveries of three classes, on disk", f"{size / 1e6:.1f} MB", "", "", "100 MB")


def phone_photos(bench: Bench) -> Iterator[Row]:
    root, run = _twelve_megapixels(bench), bench.new_folder()
    timm.create_model(
        load_recipe("photos").recipe.model.backbone, pretrained=True
    )  # the download is not timed
    seconds, peak, _ = run_process(["clt", "learn", str(run), str(root)])
    megabytes = np.mean([file.stat().st_size for file in root.rglob("*.jpg")]) / 1e6
    title = f"learn: 10 classes of 50 twelve-megapixel JPEGs of {megabytes:.1f} MB"
    yield Row(title, f"{seconds:.1f} s, {peak:,.0f} MB", "", "", "60 s")

    inbox = bench.photo_folders(classes=1, train=PREDICTED, test=0) / "train"
    ours, _, _ = run_process(["clt", "predict", str(run), str(inbox), "--csv"])
    bare, _, loop = run_process([__name__])
    title = f"predict: {PREDICTED:,} JPEGs, whole processes"
    others = f"the bare backbone: {PREDICTED / bare:.1f}; its loop alone: {PREDICTED / float(loop):.1f}"
    yield Row(
        title,
        f"{PREDICTED / ours:.1f} images/s",
        others,
        f"{bare / ours:.0%}; {float(loop) / ours:.0%}",
        "90%",
    )


def _twelve_megapixels(bench: Bench) -> Path:
    """Each class is one enlarged photo under sensor-like noise, rolled so that no two are near copies."""
    root, rng = bench.new_folder(), np.random.default_rng(0)
    for label, photo in enumerate(itertools.islice(bench.photo_files(), 10)):
        pixels = np.asarray(Image.open(photo).convert("RGB").resize((4000, 3000)), dtype=np.int16)
        noisy = (pixels + rng.integers(-5, 6, (3000, 4000, 1), dtype=np.int16)).clip(0, 255).astype(np.uint8)
        (folder := root / str(label)).mkdir(parents=True)
        for index in range(50):
            rolled = np.roll(noisy, (index % 7 * 420, index // 7 * 500), axis=(0, 1))
            Image.fromarray(rolled).save(folder / f"{index}.jpg", quality=92)
    return root


@torch.inference_mode()
def _bare_backbone() -> float:
    """timm's model on tensors that are ready, with no weights to read and no head."""
    model = timm.create_model(load_recipe("photos").recipe.model.backbone, num_classes=0).eval()
    images, started = torch.randn(BARE_BATCH, 3, 224, 224), time.perf_counter()
    for at in range(0, PREDICTED, BARE_BATCH):
        model(images[: PREDICTED - at])
    return time.perf_counter() - started


if __name__ == "__main__":
    sys.stdout.write(f"{_bare_backbone()}\n")
