import base64
import csv
import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import EVERY_METHOD, metrics_of, train, write_folders, write_recipe
from PIL import Image
from safetensors.torch import load_file
from scipy import stats

from clt.cli.report import COLUMNS_HELP
from clt.report.columns import COLUMNS
from clt.report.pairing import paired
from clt.report.styles import method_styles

ODD = "=_a $x$ <b>[red]&|"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("reported")
    data = write_folders(root / ".data", [ODD, "$b$", "_c", "<script>", "e"])
    for name, method, seeds in (("plain", "replay", (0, 1, 2)), (ODD, "bimeco", (0,))):
        path = write_recipe(
            root / ".r.yaml",
            data,
            EVERY_METHOD[method],
            published={"average_incremental_accuracy": 50, "source": "x"},
        )
        for seed in seeds:
            train(path, root / (f"{name}-seed{seed}" if len(seeds) > 1 else name), f"seed={seed}")
    return root


def test_seeds_are_averaged(clt, runs):
    odd, plain = json.loads(clt("report", runs, runs / "plain-seed0", "--json").out)
    metrics = [metrics_of(runs / f"plain-seed{seed}") for seed in range(3)]
    for key, values in {
        "average_incremental_accuracy": [each["average_incremental_accuracy"] for each in metrics],
        "final_accuracy": [each["tasks"][-1]["accuracy"] for each in metrics],
        "forgetting": [each["forgetting"] for each in metrics],
    }.items():
        assert plain[key] == pytest.approx({"mean": np.mean(values), "std": np.std(values, ddof=1)})
    assert (plain["name"], plain["seeds"], plain["parameters"], odd["forgetting"]["std"]) == (
        "plain",
        [0, 1, 2],
        77717,
        None,
    )
    assert (plain["differences"], odd["differences"]) == (
        {"plugins": ["replay"]},
        {"plugins": ["lucir", "bimeco"]},
    )
    assert plain["seconds"] > 0 and plain["published"]["average_incremental_accuracy"] == 50


def test_other_protocols_and_other_data_are_never_averaged_and_unfinished_runs_are_marked(
    clt, recipe, data, tmp_path
):
    path, other = (
        recipe("replay", **{"scenario.classes": 5, "train.epochs": 1}),
        write_folders(tmp_path / "d", "abcdefg", size=(17, 17)),
    )
    moved = shutil.copytree(data, tmp_path / "moved")
    changes = {
        "a": "seed=0",
        "b": f"data.root={moved}",
        "c": "scenario.order=1",
        "d": f"data.root={other}",
        "e": "seed=5",
        "f": "train.lr=0.2",
    }
    for name, change in changes.items():
        train(path, tmp_path / "runs" / name, f"seed={int(name == 'b')}", change)
    shutil.rmtree("runs/e/task-001")
    Path("runs/e/metrics.json").unlink()
    groups = json.loads(clt("report", "runs", "--json").out)
    assert [([Path(run).name for run in each["runs"]], len(each["unfinished"])) for each in groups] == [
        (["a", "b"], 1),
        (["c"], 0),
        (["d"], 0),
        (["f"], 0),
    ]
    assert groups[3]["differences"].keys() == {"scenario.order", "train.lr", "data"}
    assert "+ 1 unfinished" in clt("report", "runs").out
    whole = [
        train(recipe("replay", **{"train.epochs": 0}), tmp_path / f"order-{n}", f"scenario.order={n}")
        for n in (1, 2)
    ]
    assert [
        len(json.loads(clt("report", *whole, "--json", *more).out)) for more in ([], ["--over-orders"])
    ] == [2, 1]
    assert "not a run" in clt("report", "d", code=2).err


def test_names_stay_text_in_every_table(clt, runs):
    assert ODD in clt("report", runs).out
    assert next(csv.DictReader(io.StringIO(clt("report", runs, "--csv").out)))["name"] == f"'{ODD}"
    assert r"| =\_a \$x\$ \<b\>\[red\]\&\| |" in clt("report", runs, "--markdown").out
    latex = clt("report", runs, "--latex").out
    assert r"=\_a \$x\$ \textless{}b\textgreater{}{[}red]\&\textbar{} & " in latex
    assert r"$\pm$" in latex


def test_the_page_stands_alone_and_names_stay_text_in_it(clt, runs):
    clt("report", runs, "--html", "out/page.html")
    page = Path("out/page.html").read_text()
    assert "=_a $x$ &lt;b&gt;[red]&amp;|" in page
    assert not re.search(r"<script|<b>|href=|src=\"(?!data:)", page)
    pictures = [
        ElementTree.fromstring(base64.b64decode(each)) for each in re.findall(r'base64,([^"]+)"', page)
    ]
    texts = [{each.text for each in picture.iter("{http://www.w3.org/2000/svg}text")} for picture in pictures]
    assert len(texts) == 2 + 4 + 3
    assert (
        {ODD, "plain"} <= texts[0] and {"short", "long"} <= texts[2] and {"$b$", "_c", "<script>"} <= texts[4]
    )


@pytest.mark.parametrize("suffix", ["pdf", "png"])
def test_figures_are_saved_for_a_paper(clt, runs, suffix):
    clt("report", runs / "plain-seed0", "--figures", "figures", "--format", suffix)
    names = {
        "accuracy",
        "old-and-new",
        *(f"01-plain-seed0-{each}" for each in ("matrix", "confusion", "losses")),
    }
    assert {file.name for file in Path("figures").iterdir()} == {f"{name}.{suffix}" for name in names}
    if suffix == "png":
        assert (
            np.ptp(np.asarray(Image.open("figures/accuracy.png").convert("RGB")), axis=2) > 50
        ).sum() > 1000
    else:
        assert b"/Type3" not in Path("figures/accuracy.pdf").read_bytes()  # which conferences refuse


def test_a_table_needs_neither_torch_nor_matplotlib(runs):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "clt", "report", runs], capture_output=True, check=True
    )
    assert not {"torch", "matplotlib"} & {
        line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()
    }


def test_costs_and_transfer_are_columns_and_each_seed_has_its_figures(clt, runs):
    assert all(name in COLUMNS_HELP for name in COLUMNS)
    twin, plain = json.loads(clt("report", runs, "--json", "--columns", "flops").out)
    run, first = runs / "plain-seed0", plain["by_seed"][0]
    matrix = metrics_of(run)["accuracy_matrix"]
    assert first["backward_transfer"] == pytest.approx(matrix[1][0] - matrix[0][0])
    assert first["trainable_parameters"] == plain["parameters"] < twin["trainable_parameters"]["mean"]
    exemplars = sum(len(load_file(each)["images"]) for each in run.glob("*/memory.safetensors"))
    assert first["memory_mb"] == (exemplars + (run / "task-001/main.safetensors").stat().st_size) / 1e6
    # ResNet-8 at 16 pixels: the stem, three blocks with two shortcuts, and a head for five classes.
    products = 256 * 16 * 9 * (3 + 32) + 64 * 32 * (9 * 48 + 16) + 16 * 64 * (9 * 96 + 32) + 64 * 5
    assert first["flops"] == 2 * products
    row = list(csv.DictReader(io.StringIO(clt("report", runs, "--csv").out)))[1]
    assert float(row["final_accuracy_seed_2"]) == metrics_of(runs / "plain-seed2")["tasks"][-1]["accuracy"]
    shown = clt("report", runs, "--columns", ",".join(COLUMNS)).out
    assert "FLOPs" in shown and max(map(len, shown.splitlines())) <= 80
    assert "'memory'" in clt("report", runs, "--columns", "memry", code=2).err


def test_the_paired_test_matches_seeds_and_says_when_there_are_too_few(clt, runs):
    ours, theirs = {0: 61.0, 1: 64.5, 2: 62.0, 9: 0.0}, {2: 60.0, 1: 62.0, 0: 59.5}
    found, gaps = paired(ours, theirs), np.array([1.5, 2.5, 2.0])
    margin = 4.302653 * gaps.std(ddof=1) / 3**0.5
    assert (found.pairs, found.low, found.high) == pytest.approx((3, 2 - margin, 2 + margin))
    assert (found.verdict, paired(theirs, ours).verdict) == ("higher", "lower")
    assert found.p == pytest.approx(stats.ttest_rel([61, 64.5, 62], [59.5, 62, 60]).pvalue)
    assert paired(ours, theirs | {0: 63.0}).verdict == "unclear"
    assert paired({0: 2, 1: 2, 2: 2}, {0: 1, 1: 1, 2: 1}).p is None
    assert "too few seeds" in clt("report", runs, "--against", "plain").out
    against = json.loads(clt("report", runs, "--against", "plain", "--json").out)[0]["against"]
    assert (against["pairs"], against["baseline"], against["p"]) == (1, "plain", None)


def test_twelve_methods_differ_in_colour_and_in_marker_and_keep_their_styles():
    names = [f"method {at}" for at in range(12)]
    styles = method_styles(names)
    assert [len({each[key] for each in styles.values()}) for key in ("color", "marker")] == [12, 12]
    assert method_styles(reversed(names)) == styles
    assert method_styles(["LUCIR"])["LUCIR"] == method_styles(["Replay", "LUCIR"])["LUCIR"]


@pytest.mark.parametrize(
    ("names", "shared"),
    [
        (["lucir-order1", "lucir-order2"], "lucir"),
        (["x, order=1", "x, order=2"], "x"),
        (["a", "b"], "replay"),
    ],
)
def test_a_row_over_orders_is_named_for_what_its_runs_share(clt, recipe, names, shared):
    for order, name in enumerate(names):
        train(recipe("replay", **{"train.epochs": 0, "scenario.first": 7}), name, f"scenario.order={order}")
    assert json.loads(clt("report", *names, "--over-orders", "--json").out)[0]["name"] == shared
    assert "0 in 2 orders" in clt("report", *names, "--over-orders").out


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("columns", ["average,final,forgetting", ",".join(COLUMNS)])
def test_the_latex_table_fits_one_of_two_columns(clt, runs, columns):
    table = clt("report", runs, "--latex", "--columns", columns, "--against", "plain").out
    opening = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}\begin{table}"
    Path("paper.tex").write_text("\n".join([opening, table, r"\end{table}\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    assert "Overfull" not in subprocess.run(command, check=True, capture_output=True, text=True).stdout
