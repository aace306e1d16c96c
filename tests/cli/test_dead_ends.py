"""clt harms nothing that is the user's, and ends with a message where it cannot go on."""

import errno
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from helpers import contents, photos, write_shard
from PIL import Image

import clt as package
from clt.data import parquet
from clt.recipe.schema import Recipe
from clt.runtime import device


@pytest.fixture
def run(clt, tiny):
    clt("learn", "run", photos("d", {"a": 3, "b": 3}), *tiny)
    return "run"


def command(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "clt", *map(str, arguments)], stderr=subprocess.PIPE, text=True, **options
    )


def test_only_clts_own_files_are_replaced_and_they_keep_their_mode(clt, run):
    Path("theirs.onnx").write_text("another model")
    before = contents(".")
    assert "not a file of this kind" in clt("report", run, "--html", "run/recipe.yaml", code=2).err
    assert "not a file of this kind" in clt("export", run, "theirs.onnx", code=2).err
    assert contents(".") == before
    for arguments in (
        ["export", run, "ours.onnx"],
        ["report", run, "--figures", "figures", "--html", "ours.html"],
    ):
        clt(*arguments)
        Path(arguments[-1]).chmod(0o600)
        clt(*arguments)
        assert Path(arguments[-1]).stat().st_mode & 0o777 == 0o600


def test_a_recipe_inside_the_runs_folder_is_left_alone(clt, weights):
    Path("project").mkdir()
    Path("project/recipe.yaml").write_text(
        f"extends: photos\ndata.root: null\nmodel: {{backbone: test_convnext, weights: {weights}}}"
    )
    before = contents("project")
    clt("learn", "project", photos("d", {"a": 3, "b": 3}), "--recipe", "project/recipe.yaml", code=2)
    assert contents("project") == before


def test_a_stored_run_says_what_it_reads(clt, recipe, data):
    clt("run", recipe(**{"scenario.classes": 3}), "--out", "run")
    for arguments in (["eval", "run"], ["resume", "run"], ["learn", "run", photos("d", {"z": 2})]):
        assert f"Reading the recipe's data, {data}" in clt(*arguments).err


def test_python_calls_leave_the_process_as_it_was(run, recipe, monkeypatch):
    monkeypatch.setattr("clt.runtime.process.own", lambda *_, **__: pytest.fail("malloc was changed"))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000_000)
    torch.manual_seed(5)
    before = torch.get_rng_state()
    package.load(run).predict("d")
    package.learn(run, photos("later", {"c": 3}))
    package.run(recipe(**{"scenario.classes": 3}), "trained")
    assert torch.get_rng_state().equal(before) and Image.MAX_IMAGE_PIXELS == 1000_000


def test_without_a_compiler_auto_goes_on_and_true_names_the_cause(clt, recipe, monkeypatch):
    def broken(*_, **__):
        raise RuntimeError("No working C++ compiler found\nand a long trace")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: broken)
    assert "compiler found" in clt("run", recipe(), "--set", "compile=true", code=2).err
    monkeypatch.setattr(device, "_is_worth_compiling", lambda *_: True)
    assert not device.start_runtime(Recipe(device="cpu")).compiled


def test_two_ranks_compile_with_micro_batches(recipe):
    Path("sitecustomize.py").write_text(
        "import functools, torch\ntorch.compile = functools.partial(torch.compile, backend='aot_eager')\n"
    )
    changes = {
        "compile": True,
        "micro_batch": 4,
        "scenario.classes": 3,
        "train.epochs": 1,
        "model.backbone": "resnet18_cifar",
    }
    path = os.pathsep.join([str(Path.cwd()), *sys.path])
    result = command(
        "run", recipe("replay", **changes), "--devices", 2, env=os.environ | {"PYTHONPATH": path}
    )
    assert result.returncode == 0 and "leaked" not in result.stderr, result.stderr[-2000:]


def test_a_script_needs_no_guard_where_workers_are_spawned(recipe):
    path = recipe(**{"data.workers": 1, "data.resident_mb": 0, "scenario.classes": 3, "train.epochs": 1})
    lines = [
        "import clt, clt.data.loader as loader, clt.data.workers as workers",
        "workers.START_METHOD, loader.IMAGES_WORTH_A_WORKER = 'spawn', 1",
    ]
    Path("script.py").write_text("\n".join([*lines, f"clt.run({str(path)!r})"]))
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, timeout=200)
    assert (result.returncode, len(list(Path("runs").iterdir()))) == (0, 1)


def test_a_spilled_split_is_not_deleted_on_closing_which_windows_could_not_reopen(tmp_path, monkeypatch):
    made, real = [], tempfile.NamedTemporaryFile
    monkeypatch.setattr(
        tempfile, "NamedTemporaryFile", lambda **options: made.append(real(**options)) or made[-1]
    )
    monkeypatch.setattr(parquet, "IN_MEMORY_BYTES", 0)
    write_shard(tmp_path / "train.parquet", 0, label=[0, 1])
    parquet.open_parquet(tmp_path, None).train.images_of(range(2))
    made[0].close()
    assert Path(made[0].name).exists()


def test_a_failed_first_learn_deletes_no_lock_that_it_holds(clt, tiny, monkeypatch):
    def unlink(path, **options):
        if path.name == ".lock":
            FileLock(path).acquire(0).lock.release()
        real(path, **options)

    real = Path.unlink
    monkeypatch.setattr(Path, "unlink", unlink)
    assert "no folder" in clt("learn", "run", "missing", *tiny, code=2).err
    assert not Path("run").exists()


def test_a_disk_without_locks_gets_advice(clt, tiny, monkeypatch):
    def acquire(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(FileLock, "acquire", acquire)
    assert "Use another disk" in clt("learn", "run", "d", *tiny, code=2).err


def test_endless_epochs_are_refused(clt, recipe):
    assert "train.epochs" in clt("run", recipe(), "--set", f"train.epochs={10**15}", "--dry-run", code=2).err


def test_a_link_to_itself_in_a_run_is_named(clt, run):
    Path("run/task-001").symlink_to("task-001")
    assert "task-001 is a link that leads nowhere" in clt("eval", run, code=2).err


def test_a_limit_on_file_size_names_the_file(recipe):
    result = command(
        "run", recipe(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000,) * 2)
    )
    assert result.returncode == 1 and "rolling.safetensors" in result.stderr and "ulimit -f" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_stdout_on_a_full_disk(run):
    with Path("/dev/full").open("w") as full:
        result = command("report", run, "--json", stdout=full, env=os.environ | {"PYTHONUNBUFFERED": ""})
    assert result.returncode == 1 and "No space left" in result.stderr and "Exception" not in result.stderr


def test_a_name_cannot_turn_the_text_or_start_a_line(clt, tiny):
    names = ["a\u202eb", "c\nError: forged"]
    shown = clt("learn", "run", photos("d", dict.fromkeys(names, 6)), *tiny).out
    shown += clt("learn", "run", photos("later", {names[1].upper(): 2}), code=2).err
    assert "\u202e" not in shown and "\nError: forged" not in shown and r"c\nError: forged" in shown
