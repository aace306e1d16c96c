"""Finds plugins' classes: in installed packages, or in a file that the user names."""

import hashlib
import importlib.util
import inspect
import sys
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import TypeGuard

from clt.core.plugin import Plugin
from clt.errors import UserError, some
from clt.recipe import registry
from clt.recipe.protocol import LOGGERS


def installed_plugins() -> dict[str, EntryPoint]:
    return registry.installed("clt.plugins", LOGGERS)


def load_plugin(entry: EntryPoint) -> type[Plugin]:
    plugin = registry.load("plugin", entry)
    if not _is_plugin(plugin):
        raise UserError(f"The plugin '{entry.name}' ({entry.value}) is not a subclass of clt.api.Plugin.")
    return plugin


def plugins_in(name: str, file: Path) -> tuple[list[type[Plugin]], str]:
    """Runs the file. Returns the plugins that it defines, and its SHA-256."""
    if not (file.is_file() and file.suffix == ".py"):
        raise UserError(
            f"The plugin '{name}' should be in {file}, but there is no such Python file. "
            "A relative path starts from the working directory."
        )
    version = hashlib.sha256(file.read_bytes()).hexdigest()
    if (key := f"clt_plugin_file_{version}") not in sys.modules:
        spec = importlib.util.spec_from_file_location(key, file)
        assert spec and spec.loader
        sys.modules[key] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[key])
        except Exception as error:
            del sys.modules[key]
            raise UserError(f"The plugin '{name}' ({file}) failed to import: {error!r}") from None
    found = [each for _, each in inspect.getmembers(sys.modules[key], _is_plugin) if each.__module__ == key]
    if not found:
        raise UserError(f"{file} should define one subclass of Plugin. It has none.")
    return found, version


def load_plugin_file(name: str, file: Path) -> tuple[type[Plugin], str]:
    """The file's one plugin, or the one called like `name`, and the SHA-256 of the file."""
    found, version = plugins_in(name, file)
    named = [each for each in found if each.__name__.lower() == name.replace("_", "").lower()]
    if len(named or found) != 1:
        names = some([each.__name__ for each in found])
        raise UserError(
            f"{file} should define one subclass of Plugin, or one named like '{name}'. It has {names}."
        )
    return (named or found)[0], version


def _is_plugin(candidate: object) -> TypeGuard[type[Plugin]]:
    return isinstance(candidate, type) and issubclass(candidate, Plugin)
