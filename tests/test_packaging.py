import os
import subprocess
import sys
import zipfile
from pathlib import Path

from helpers import metrics_of

PROJECT = Path(__file__).parents[1]


def test_the_wheel_alone_runs_the_quickstart(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=PROJECT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    shorter = "--set", "train={epochs: 1, first_task.epochs: 2}", "--set", "scenario.classes=6"
    command = [sys.executable, "-m", "clt", "run", "quickstart", "--out", "run", *shorter]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run(command, env=environment, check=True)
    assert metrics_of("run")["average_incremental_accuracy"] > 40
    where = [
        sys.executable,
        "-c",
        "import clt.recipe.shipped as s, clt_plugins as p; print(s.FOLDER, p.__file__)",
    ]
    assert subprocess.check_output(where, env=environment, text=True).count(str(tmp_path / "site")) == 2
