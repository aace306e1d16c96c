import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import history_of, photos, write_folders

from clt import api
from clt.cli.app import PANELS
from clt.method.discovery import installed_plugins, load_plugin
from clt.method.plugins import HOOK_NAMES
from clt.recipe import loading, schema, sweep
from clt.recipe.reader import Layer

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def small_world(tmp_path, monkeypatch, weights):
    """The folders that the pages speak of, and every recipe shrunk to a second's work."""

    def shrunk(name, layers):
        is_for_photos = any("patch_mean" in (layer.tree.get("plugins") or ()) for layer in layers)
        has_domains = any("domains" in (layer.tree.get("scenario") or ()) for layer in layers)
        return real(name, [*layers, frozen if is_for_photos else tiny, *[by_domain] * has_domains])

    months = {
        "january": ["mug", "plate", "tea pto"],
        "february": ["beaker"],
        "holiday": ["beach"],
        "december": ["mug"],
    }
    for seed, (month, classes) in enumerate(months.items()):
        photos(f"photos/{month}", dict.fromkeys(classes, 6), seed)
    photos("inbox", {"mug": 2}, seed=9)
    data = {
        "root": str(write_folders(tmp_path / "data", "abcdefghi", train=6, test=2)),
        "download": None,
        "image_size": 16,
    }
    tiny, real = (
        Layer({"data": data, "model": {"backbone": "resnet8", "pretrained": False}}),
        loading.build_recipe,
    )
    for seed, domain in enumerate(("photo", "sketch")):
        photos(f"pacs/{domain}", dict.fromkeys("abcdefghi", 12), seed)
    by_domain = Layer({"data": {"root": str(tmp_path / "pacs")}})
    frozen = Layer(
        {"model": {"backbone": "test_convnext", "weights": str(weights)}, "data": {"image_size": 72}}
    )
    tiny.tree["scenario"] = {"order": 1, "classes": 9, "first": 2, "increment": 1}
    tiny.tree["train"] = {"epochs": 1, "first_task": {"epochs": 1}}
    tiny.tree["memory"] = {"total": 10}
    monkeypatch.setattr(loading, "build_recipe", shrunk)
    monkeypatch.setattr(sweep, "build_recipe", shrunk)
    monkeypatch.setattr(
        "clt.cli.training._launches", lambda *_: False
    )  # test_distributed.py starts real ranks
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb-home"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    return tiny


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(blocks(page, kind) for kind in ("sh", "python", "yaml"))],
    ids=lambda page: page.name,
)
def test_a_pages_commands_and_code_run(page, small_world, clt, tmp_path):
    for name, content in re.findall(
        r"[Ss]ave (?:it|this) as `([\w.]+)`.*?```\w+\n(.*?)```", page.read_text(), re.DOTALL
    ):
        Path(name).write_text(content)
    for line in (
        line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("clt ")
    ):
        small_world.tree["scenario"]["classes"] = 9 if "imagenet" in line else 3  # it is resumed at task 7
        clt(*shlex.split(line, comments=True)[1:])
    for text in blocks(page, "yaml"):
        Path("example.yaml").write_text(text)
        shorter = ["--seeds", 0, "--set", "sweep.grid.memory.per_class=[5]"] * ("grid" in text)
        if "relations" not in text:  # which has run by its own name
            clt("run", "example.yaml", *shorter)
    for line in re.findall(r"^python -m (benchmarks .*startup)", page.read_text(), re.MULTILINE):
        command = [sys.executable, "-m", *line.replace("CIFAR100_DIR", str(tmp_path / "data")).split()]
        assert "clt --help" in subprocess.check_output(command, cwd=ROOT, text=True)
    for code in blocks(page, "python"):
        exec(code, namespace := {"__name__": __name__})
        if "test_conformance" in namespace:
            namespace["test_conformance"](tmp_path / "conformance")
            assert history_of("runs/compare/Relations/seed-0", 1)[0]["losses"]["relations.drift"] > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_scripts_and_links_are_sound(page):
    for script in blocks(page, "bash"):
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def undocumented(page, names):
    text = (DOCS / page).read_text()
    return [name for name in names if not re.search(rf"`[\w.]*\b{name}\b|# {name}\b", text)]


@pytest.mark.parametrize("section", ["Recipe", "Data", "Scenario", "Model", "Train", "Memory", "Checkpoint"])
def test_every_recipe_key_is_documented(section):
    assert undocumented("recipes.md", getattr(schema, section).model_fields) == []


def test_every_command_hook_public_name_and_plugin_is_documented():
    assert undocumented("commands.md", [name for panel in PANELS.values() for name in panel]) == []
    assert undocumented("api.md", HOOK_NAMES + api.__all__) == []
    built_in = {name: entry for name, entry in installed_plugins().items() if entry.dist.name == "clt"}
    assert undocumented("methods.md", built_in) == []
    assert all(
        field.description for entry in built_in.values() for field in load_plugin(entry).model_fields.values()
    )
