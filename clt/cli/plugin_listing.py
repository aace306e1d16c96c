"""`clt plugins`."""

import inspect
import json
from importlib.metadata import EntryPoint
from pathlib import Path

from clt.core.plugin import Plugin
from clt.errors import UserError, unknown
from clt.method import discovery
from clt.method.plugins import hooks_of, roles_of
from clt.report.tables import print_facts, print_table
from clt.ui.console import console


def list_plugins() -> None:
    rows = [[name, _package(entry), _summary(entry)] for name, entry in discovery.installed_plugins().items()]
    print_table(["Plugin", "Package", "Description"], rows)


def describe_plugin(name: str) -> None:
    """`name` is an installed plugin's, or a Python file's, which is run."""
    installed = discovery.installed_plugins()
    if name.endswith(".py"):
        for index, plugin in enumerate(discovery.plugins_in(Path(name).stem, Path(name).expanduser())[0]):
            console().print("\n" * bool(index), end="")
            _describe(plugin, {"Class": plugin.__name__, "File": name})
    elif name in installed:
        _describe(discovery.load_plugin(installed[name]), {"Package": _package(installed[name])})
    else:
        raise UserError(unknown("plugin", name, installed))


def _describe(plugin: type[Plugin], source: dict[str, object]) -> None:
    console().print(f"{inspect.cleandoc(plugin.__doc__ or plugin.__name__)}\n")
    roles = ", ".join(roles_of(plugin)) or None
    print_facts(source | {"Hooks": ", ".join(hooks_of(plugin)), "Roles": roles})
    rows = [
        [
            option,
            "required"
            if field.is_required()
            else json.dumps(field.get_default(call_default_factory=True), default=str),
            field.description,
        ]
        for option, field in plugin.model_fields.items()
    ]
    if rows:
        console().print()
        print_table(["Option", "Default", "Meaning"], rows)


def _package(entry: EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module


def _summary(entry: EntryPoint) -> str:
    try:
        return (discovery.load_plugin(entry).__doc__ or "").partition("\n")[0]
    except UserError as error:
        return str(error)
