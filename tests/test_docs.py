import re
from pathlib import Path

import pytest
from helpers import history_of, train

from clt.engine.discovery import installed_plugins, load_plugin
from clt.engine.plugins import HOOK_NAMES
from clt.recipe import schema

DOCS = Path(__file__).parents[1] / "docs"


def test_the_example_plugin_trains(recipe, install, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / "plugins.md").read_text(), re.DOTALL)
    exec(code, namespace := {"__name__": __name__})
    install(keep_logits=namespace["KeepLogits"])
    run = train(recipe({"keep_logits": {"weight": 2}}), tmp_path / "run")
    assert history_of(run, 1)[0]["losses"]["keep_logits.distill"] > 0


def undocumented(page, names):
    text = (DOCS / page).read_text()
    return [name for name in names if not re.search(rf"`[\w.]*\b{name}\b|# {name}\b", text)]


@pytest.mark.parametrize("section", ["Recipe", "Data", "Scenario", "Model", "Train", "Memory", "Checkpoint"])
def test_every_recipe_key_is_documented(section):
    assert undocumented("recipes.md", getattr(schema, section).model_fields) == []


def test_every_hook_and_plugin_is_documented():
    assert undocumented("plugins.md", HOOK_NAMES) == []
    built_in = {name: entry for name, entry in installed_plugins().items() if entry.dist.name == "clt"}
    assert undocumented("methods.md", built_in) == []
    assert all(
        field.description for entry in built_in.values() for field in load_plugin(entry).model_fields.values()
    )
