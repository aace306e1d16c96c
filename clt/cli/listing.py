"""`clt recipes`, `clt plugins` and `clt new-plugin`."""

import fnmatch
from typing import Annotated

import typer

from clt.runtime.imports import lasting

GROUPS = {
    "Start here": ("quickstart", "sweep_quickstart", "photos*", "mini", "fast_cifar100"),
    "The mini protocol": ("mini_*", "sweep_mini*"),
    "Other scenarios": ("online_*", "fewshot_*", "longtail_*", "pacs_*"),
    "A pretrained ViT": ("vit_*",),
    "The papers' tables": ("sweep_*",),
    "Full size, from scratch": ("*",),
}
"""A recipe is in the first group that has a pattern for its name."""


def recipes() -> None:
    """List the recipes that come with clt."""
    from clt.recipe.shipped import description, shipped_recipes
    from clt.report.tables import print_table
    from clt.ui.console import console

    left = shipped_recipes()
    for title, patterns in GROUPS.items():
        names = dict.fromkeys(name for pattern in patterns for name in fnmatch.filter(left, pattern))
        print_table([title, ""], [[name, description(left.pop(name))] for name in names])
        console().print()


def plugins(
    name: Annotated[
        str | None, typer.Argument(help="Describe this plugin, or those in this .py file.")
    ] = None,
) -> None:
    """List the installed plugins, or describe one."""
    with lasting():
        from clt.cli.plugin_listing import describe_plugin, list_plugins

    if name:
        describe_plugin(name)
    else:
        list_plugins()


def new_plugin(name: Annotated[str, typer.Argument(help="What recipes will call it.")]) -> None:
    """Write an installable package with a working plugin and its test into clt-NAME/."""
    from importlib.metadata import entry_points

    from clt.scaffold import write_package
    from clt.ui.console import say

    folder = write_package(name, set(entry_points(group="clt.plugins").names))
    steps = f"cd {folder}", "pip install --editable . pytest", "pytest", "clt run recipe.yaml"
    say(f"Wrote {folder}/. Next:", *(f"  {step}" for step in steps))
