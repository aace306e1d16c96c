"""`clt learn`, `clt predict` and `clt export`, on a tiny pretrained model from a local folder."""

import csv
import errno
import io
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from helpers import (
    contents,
    decode_view,
    history_of,
    metrics_of,
    photos,
    tensors_of,
    write_folders,
    write_shard,
)
from PIL import Image

import clt as package
from clt.evaluation.scores import fit_temperature
from clt.store import task_record
from clt.store.run_folder import RunFolder

TRAINED = (
    "--set",
    "plugins={ranpac: null, replay: {}}",
    "--set",
    "memory.per_class=2",
    "--set",
    "train={epochs: 1, lr: 0.001}",
)


def test_month_after_month_with_the_earlier_photos_and_the_weights_gone(clt, tiny, weights, tmp_path):
    weights = shutil.copytree(weights, tmp_path / "weights")
    first = clt(
        "learn", "shop", photos("january", {"cup": 20, "hat": 20}), *tiny, "--set", f"model.weights={weights}"
    )
    assert "Learned 40 photos of 2 new classes" in first.out
    shutil.rmtree("january")
    shutil.rmtree(weights)
    second = clt("learn", "shop", photos("february", {"pen": 20}))
    assert ["pen", "new", "20", "100.00"] in [line.split() for line in second.out.splitlines()]
    assert "% is likely" in second.out and "No earlier class got worse" in second.out
    shutil.rmtree("february")
    shutil.move("shop", "moved")
    predictions = json.loads(
        clt("predict", "moved", photos("inbox", {"cup": 2, "pen": 1}, seed=1), "--json").out
    )
    assert [each["label"] for each in predictions] == ["cup", "cup", "pen"]
    assert predictions == package.load("moved").predict("inbox")
    assert (
        json.loads(clt("eval", "moved", "--json").out)["by_task"]
        == metrics_of("moved")["tasks"][1]["by_task"]
    )
    assert len(json.loads(clt("predict", "moved", "inbox", "--json", "--task", 0).out)[0]["top"]) == 2
    assert "clt learn" in clt("resume", "moved").err


@pytest.mark.parametrize(
    "head", ["plugins={ranpac: {features: 50}}", "plugins={ranpac: null, simplecil: {}}"]
)
def test_deliveries_give_the_model_of_learning_all_at_once(clt, tiny, head):
    photos("all", {"a": 10, "b": 10, "c": 10})
    clt("learn", "once", "all", *tiny, "--set", head)
    for name in "abc":
        shutil.copytree(f"all/{name}", f"only-{name}/{name}")
        clt("learn", "bit-by-bit", f"only-{name}", *tiny, "--set", head)
    once, bit_by_bit = (
        package.load(run).model.classifier.learner.head.weight for run in ("once", "bit-by-bit")
    )
    torch.testing.assert_close(once, bit_by_bit, atol=1e-3, rtol=1e-3)


def test_more_photos_improve_a_known_class_and_the_same_photos_change_nothing(clt, tiny):
    clt("learn", "shop", photos("january", {"cup": 10, "hat": 10}), *tiny)
    photos("x", {"green mug": 14}).joinpath("green mug").rename(photos("february", {"pen": 0}) / "cup")
    mugs = photos("inbox", {"green mug": 3}, seed=1)
    before = package.load("shop").predict(mugs)
    clt("learn", "shop", "february")
    after = package.load("shop").predict(mugs)
    assert package.load("shop").classes == ["cup", "hat"]
    assert [each["label"] for each in after] == ["cup"] * 3
    assert before != after
    kept = contents("shop")
    Path("february/cup/0.png").rename("february/cup/renamed.png")
    assert "nothing new" in clt("learn", "shop", "february").err
    assert contents("shop") == kept
    assert "Spell it 'cup'" in clt("learn", "shop", photos("march", {"Cup": 3}), code=2).err


def test_one_class_three_photos_and_sizes_a_hundred_times_apart(clt, tiny):
    assert "knows one class" in clt("learn", "shop", photos("first", {"rare": 3}), *tiny).out
    assert [each["known"] for each in package.load("shop").predict("first")] == [None] * 3
    clt("learn", "shop", photos("second", {"common": 300, "usual": 20}))
    predictions = package.load("shop").predict(photos("inbox", {"common": 5, "rare": 5, "usual": 5}, seed=1))
    assert [each["label"] for each in predictions] == [Path(each["path"]).parent.name for each in predictions]


def test_what_a_trained_backbone_holds_out_goes_by_content_and_is_never_trained_on(clt, tiny):
    photos("first", {"a": 20, "b": 20})
    for file in Path("first").rglob("*.png"):
        (target := Path("second", file.parent.name, "deeper")).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target / f"{99 - int(file.stem)}.png")
    for name in ("first", "second"):
        clt("learn", f"{name}-run", name, *tiny, *TRAINED)
    first, second = tensors_of("first-run"), tensors_of("second-run")
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert [each["images"] for each in package.info("first-run")["classes"]] == [17, 17]
    assert history_of("first-run", 0)[0]["images"] == 34


def test_a_given_test_split_is_kept_and_influences_neither_model_nor_calibration(clt, tiny, tmp_path):
    for name in ("clean", "blank"):
        root = write_folders(tmp_path / name, "abc")
        for index, image in enumerate(root.glob("test/*/*.png") if name == "blank" else ()):
            Image.new("L", (16, 16), index).save(image)
        assert "Held out" not in clt("learn", f"{name}-run", root, *tiny).err
    image = tmp_path / "clean/test/a/0.png"
    assert package.load("clean-run").predict(image) == package.load("blank-run").predict(image)
    assert package.evaluate("clean-run")["images"] == metrics_of("clean-run")["tasks"][0]["images"] == 15


def test_a_frozen_backbone_sees_no_image_twice(clt, tiny, seen):
    for name in "abc":
        clt("learn", "shop", photos(f"month-{name}", {name: 10}), *tiny)
    assert sum(seen) == 30


def test_a_large_photo_is_held_out_as_the_pixels_that_the_model_sees(clt, tiny):
    clt("learn", "shop", photos("large", {"a": 10, "b": 10}, size=(200, 260)), *tiny, *TRAINED)
    stored = tensors_of("shop")
    assert (
        stored["task-000/held-out-test.safetensors:lengths"].max()
        < 20_000
        < Path("large/a/0.png").stat().st_size
    )
    images, _ = RunFolder(Path("shop")).task(0).images("held-out-test.safetensors")
    view = decode_view(images.images[0], 72)
    assert any(view.equal(package.load("shop").viewer(str(file))) for file in Path("large/a").iterdir())


@pytest.mark.parametrize(
    ("header", "row", "encoding"),
    [
        ("path,label\n", "{},{}\n", "utf-8"),
        ("", "{},{}\n", "utf-8"),
        ("sep=;\r\nFile Name;Class;Price\r\n", '"{}";{} ;1,5\r\n;;\r\n', "utf-8-sig"),
        ("My photos\n\nlabel\tpath\n", "{1}\t{0}\n", "utf-8"),
    ],
)
def test_a_csv_file_as_people_save_it_gives_what_folders_give(clt, tiny, header, row, encoding):
    files = sorted(photos("images", {"07": 6, "café": 6}).rglob("*.png"))
    rows = [
        row.format(str(file).replace("/", "\\" if "\r" in row else "/"), file.parent.name) for file in files
    ]
    Path("labels.csv").write_bytes((header + "".join(rows)).encode(encoding))
    clt("learn", "from-table", "labels.csv", *tiny)
    clt("learn", "from-folders", "images", *tiny)
    torch.testing.assert_close(tensors_of("from-table"), tensors_of("from-folders"), rtol=0, atol=0)
    assert package.load("from-table").classes == ["07", "café"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("path,label\nx/a/0.png,café\n".encode("cp1252"), "CSV UTF-8"),
        (b"path,label\nx/a/0.png,\n", "line 2: the row has no label"),
        (b"path,label\nx/a/9.png,a\n", "line 2: there is no file"),
        (b"path,label\nx/a/0.png,cups, large\n", "line 2: there are too many cells"),
        (b"path,label,split\nx/a/0.png,a,tst\n", "Did you mean 'test'"),
        (b"picture,kind\nx/a/0.png,a\n", "needs a header"),
    ],
)
def test_a_csv_files_mistakes_are_located(clt, tiny, content, expected):
    photos("x", {"a": 1})
    Path("labels.csv").write_bytes(content)
    assert expected in clt("learn", "shop", "labels.csv", *tiny, code=2).err
    assert not Path("shop").exists()


def test_one_parquet_file(clt, tiny, tmp_path):
    write_shard(tmp_path / "things.parquet", 0, label=["x"] * 6 + ["y"] * 6)
    clt("learn", "shop", "things.parquet", *tiny)
    assert package.load("shop").classes == ["x", "y"]


@pytest.mark.parametrize(
    "failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")], ids=repr
)
def test_a_failed_learn_leaves_the_run_as_it_was(clt, tiny, monkeypatch, failure):
    def fail(path, content):
        if path.name == "manifest.json":
            raise failure
        real(path, content)

    clt("learn", "shop", photos("january", {"a": 6, "b": 6}), *tiny)
    kept, real = contents("shop"), task_record.write_atomically
    (photos("february", {"c": 6}) / "c/half.png").write_bytes(Path("february/c/0.png").read_bytes()[:99])
    assert "half.png" in clt("learn", "shop", "february", code=2).err
    monkeypatch.setattr(task_record, "write_atomically", fail)
    for run in ("shop", "new"):
        clt(
            "learn",
            run,
            "february",
            *tiny,
            "--set",
            "data.skip_unreadable=true",
            code=1 if failure.args else 130,
        )
    assert contents("shop") == kept
    assert not Path("new").exists()


def test_a_run_keeps_its_recipe(clt, tiny, recipe):
    clt("learn", "shop", photos("january", {"a": 6}), *tiny)
    photos("february", {"b": 6})
    assert "data.image_size" in clt("learn", "shop", "february", "--set", "data.image_size=96", code=2).err
    assert "model.backbone" in clt("learn", "shop", "february", "--recipe", recipe(), code=2).err
    assert "comes first" in clt("learn", "february", "shop", code=2).err


def test_a_folder_with_a_recipe_of_the_users_own_is_left_alone(clt, tiny):
    Path("recipe.yaml").write_text("model.backbone: resnet8")
    clt("learn", ".", photos("january", {"a": 6}), *tiny, code=2)
    assert Path("recipe.yaml").read_text() == "model.backbone: resnet8"


def test_a_benchmark_run_learns_on_without_its_data(clt, recipe, tmp_path):
    clt("run", recipe(root=write_folders(tmp_path / "benchmark", "abcde")), "--out", "run")
    shutil.rmtree("benchmark")
    assert "cannot be tested" in clt("learn", "run", photos("more", {"z": 10})).err
    assert json.loads(clt("eval", "run", "--json").out)["by_task"][:2] == [None, None]
    assert len(package.load("run").classes) == 6


def test_predict_names_unreadable_files_and_goes_on_and_names_stay_text(clt, tiny):
    names = ["=1+1", "[red]b", "-c"]
    clt("learn", "shop", photos("january", dict.fromkeys(names, 8)), *tiny)
    (photos("inbox", dict.fromkeys(names, 1), seed=1) / "@broken.jpg").write_text("no image")
    result = clt("predict", "shop", "inbox", "missing.png", "--csv", "--top", 2, code=1)
    assert all(words in result.err for words in ("@broken.jpg", "missing.png", "2 of the 5"))
    rows = list(csv.DictReader(io.StringIO(result.out)))
    assert [row["label"] for row in rows] == ["'-c", "'=1+1", "[red]b"]
    assert all(float(row["probability"]) > float(row["probability_2"]) for row in rows)
    assert "[red]b " in clt("predict", "shop", "inbox/[red]b").out
    assert "no images" in clt("predict", "shop", photos("empty", {"a": 0}), code=2).err


def test_python_takes_pictures_and_arrays_and_turns_photos_upright(weights):
    settings = {"model": {"backbone": "test_convnext", "weights": weights}, "data.image_size": 72}
    assert package.learn("shop", photos("january", {"a": 8, "b": 8}), settings=settings)["classes"] == 2
    picture = Image.new("RGB", (80, 120), "red")
    picture.paste("blue", (0, 0, 80, 40))
    (exif := Image.Exif())[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save("turned.png", exif=exif)
    answers = package.load("shop").predict(
        [picture, np.asarray(picture), "turned.png", Image.open("turned.png")]
    )
    assert [each["probability"] for each in answers] == pytest.approx(
        [answers[0]["probability"]] * 4, abs=1e-6
    )
    with pytest.raises(package.UserError, match="H x W x 3"):
        package.load("shop").predict(np.zeros((3, 8, 8), dtype=np.float32))


def test_a_recipe_runs_from_python_and_can_set_images_aside_to_calibrate(recipe, clt):
    run = package.run(recipe("lst"), "run", settings={"data.calibration": 0.2, "scenario.classes": 5})
    assert package.load(run).is_calibrated and package.load(run, branch="long").is_calibrated
    assert len(tensors_of(run)["task-001/held-out-calibration.safetensors:labels"]) == 2 * 2
    long, short = (
        clt("predict", run, photos(name, {"a": 1}) / "a", "--csv", "--branch", name).out
        for name in ("long", "short")
    )
    assert long.split(",")[-1] != short.split(",")[-1]


@pytest.mark.parametrize("temperature", [0.05, 1, 7])
def test_calibration_finds_the_temperature_that_made_the_labels(temperature):
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(4000, 10, generator=generator)
    labels = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.05)


def test_a_few_right_answers_do_not_make_it_certain():
    logits = torch.eye(2).repeat(4, 1)
    assert (logits / fit_temperature(logits, torch.arange(8) % 2)).softmax(1).max() == pytest.approx(
        9 / 10, abs=1e-3
    )


def test_an_export_records_its_classes_and_preprocessing_and_holds_only_the_predictor(clt, tiny, tmp_path):
    clt("learn", "shop", photos("january", {"a": 8, "ü": 8}), *tiny, "--set", "plugins.ranpac.features=700")
    assert ".onnx" in clt("export", "shop", "shop/recipe.yaml", code=2).err
    clt("export", "shop", "out/shop.onnx")
    facts = {each.key: json.loads(each.value) for each in onnx.load("out/shop.onnx").metadata_props}
    assert (facts["classes"], facts["calibrated"], facts["preprocessing"]["centre_crop"]) == (
        ["a", "ü"],
        True,
        0.95,
    )
    content = Path("out/shop.onnx").read_bytes()
    assert len(content) < 4 * 700**2  # the running sums alone would be as large
    assert not any(trace in content for trace in (b"PNG", b"site-packages", bytes(tmp_path)))
