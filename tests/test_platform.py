"""What a newer Python or library can change without any other test noticing."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import started, wait_for, write_folders

from clt.cli.app import PANELS
from clt.data import loader
from clt.data.listing import list_folder
from clt.ui.interruption import plain_endings

PROJECT = Path(__file__).parents[1]
NOBODY = 65534


def test_the_makefile_names_a_missing_python():
    Path("pyproject.toml").touch()
    Path(".python-version").write_text("3.99\n")
    result = subprocess.run(["make", "-f", PROJECT / "Makefile"], capture_output=True, text=True)
    assert result.returncode and "clt needs Python 3.99" in result.stderr
    assert not Path(".venv").exists()


def test_a_script_without_a_main_guard_trains_once_with_workers(recipe):
    path = recipe(**{"scenario.classes": 3, "data.resident_mb": 0, "data.workers": 1})
    Path("script.py").write_text(
        f"import clt, {loader.__name__} as loader\nloader.IMAGES_WORTH_A_WORKER = 1\nclt.run({str(path)!r})"
    )
    subprocess.run([sys.executable, "script.py"], check=True)
    assert len(list(Path("runs").iterdir())) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="GNU's OpenMP")
@pytest.mark.parametrize(
    ("own", "spins"), [({}, 2000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)]
)
def test_a_commands_threads_soon_stop_spinning_unless_the_user_says_otherwise(monkeypatch, own, spins):
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    command = [sys.executable, "-m", "clt", "plugins", "replay"]
    shown = os.environ | own | {"OMP_DISPLAY_ENV": "verbose"}
    assert (
        f"GOMP_SPINCOUNT = '{spins}'"
        in subprocess.run(command, env=shown, capture_output=True, text=True).stderr
    )


def test_workers_end_when_their_run_is_killed(recipe):
    def alive():
        listed = subprocess.run(["ps", "-o", "stat=", "-s", str(process.pid)], capture_output=True, text=True)
        return [state for state in listed.stdout.split() if not state.startswith("Z")]

    path = recipe(**{"train.epochs": 3000, "data.resident_mb": 0, "data.workers": 1})
    with started("run", path, start_new_session=True) as process:
        wait_for(process, "epoch 2/")
        assert len(alive()) > 1
        process.kill()
    deadline = time.monotonic() + 60
    while alive() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not alive()


def test_a_class_that_links_into_an_unreadable_folder_is_named(tmp_path):
    write_folders(tmp_path / "data", "ab")
    Path("locked/c").mkdir(parents=True)
    Path("data/train/c").symlink_to("../../locked/c")
    Path("locked").chmod(0)
    tmp_path.chmod(0o755)
    user = os.geteuid()
    os.seteuid(user or NOBODY)  # root may read anything
    try:
        with pytest.raises(PermissionError, match="data/train/c"):
            list_folder(Path("data"))
    finally:
        os.seteuid(user)
        Path("locked").chmod(0o755)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_worker_that_dies_of_the_same_sigterm_leaves_no_traceback():
    together = {signal.SIGTERM, signal.SIGCHLD}
    before = signal.signal(signal.SIGCHLD, lambda *_: pytest.fail("torch would report the worker"))
    try:
        with pytest.raises(SystemExit, match="143"), plain_endings():
            signal.pthread_sigmask(signal.SIG_BLOCK, together)
            for number in together:
                signal.raise_signal(number)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, together)
        signal.raise_signal(signal.SIGWINCH)
        signal.pthread_sigmask(signal.SIG_BLOCK, [])  # runs the handlers that are pending
    finally:
        signal.signal(signal.SIGCHLD, before)


@pytest.mark.parametrize("command", [[], *([name] for panel in PANELS.values() for name in panel)], ids=str)
def test_help_shows_no_python_types(clt, command):
    text = clt(*command, "--help").out
    assert "--help" in text
    assert not re.findall(r"<[^|>]*>", text)


def test_the_benchmarks_ask_for_their_rival_before_any_work():
    hidden = "import runpy, sys; sys.modules['avalanche'] = None; "
    hidden += "runpy.run_module('benchmarks', run_name='__main__')"
    command = [sys.executable, "-c", hidden, "--cifar", ".", "resnet32"]
    result = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert "[benchmarks]" in result.stderr


def test_timm_is_imported_without_the_compiler_which_still_works_afterwards():
    code = """
import sys
from clt.runtime import imports, process
process.own()
imports.import_timm()
assert not {"torch._dynamo", "sympy", "wandb"} & sys.modules.keys()
import timm, torch
model, images = timm.create_model("test_vit").eval(), torch.randn(1, 3, 160, 160)
torch.testing.assert_close(torch.compile(model, backend="eager")(images), model(images))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
