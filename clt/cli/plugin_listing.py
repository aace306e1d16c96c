"""`clt plugins`."""

import inspect
import json
from importlib.metadata import EntryPoint

from clt.engine.plugins import hooks_of, installed_plugins, load_plugin, roles_of
from clt.errors import UserError, unknown
from clt.report.console import console
from clt.report.tables import print_facts, print_table


def list_plugins() -> None:
    rows = [[name, _package(entry), _summary(entry)] for name, entry in installed_plugins().items()]
    print_table(["Plugin", "Package", "Description"], rows)


def describe_plugin(name: str) -> None:
    installed = installed_plugins()
    if name not in installed:
        raise UserError(unknown("plugin", name, installed))
    plugin = load_plugin(installed[name])
    console().print(f"{inspect.getdoc(plugin)}\n")
    roles = ", ".join(roles_of(plugin)) or None
    print_facts({"Package": _package(installed[name]), "Hooks": ", ".join(hooks_of(plugin)), "Roles": roles})
    rows = [
        [
            option,
            "required" if field.is_required() else json.dumps(field.default, default=dict),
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
        return (load_plugin(entry).__doc__ or "").partition("\n")[0]
    except UserError as error:
        return str(error)
