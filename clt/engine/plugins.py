"""Finds the plugins that a recipe names, checks that they fit together, and calls their hooks."""

import inspect
from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from clt.errors import UserError, unknown
from clt.hookspecs import Hooks
from clt.plugin import Plugin
from clt.recipe.validation import Places, at, validate

HOOK_NAMES = [name for name in vars(Hooks) if not name.startswith("_")]
EXCLUSIVE_HOOKS = [name for name in HOOK_NAMES if getattr(Hooks, name).clt_spec["firstresult"]]


def installed_plugins() -> dict[str, EntryPoint]:
    """Nothing is imported until it is loaded, so a broken plugin harms only the recipes that name it."""
    return {entry.name: entry for entry in sorted(entry_points(group="clt.plugins"), key=lambda e: e.name)}


def load_plugin(entry: EntryPoint) -> type[Plugin]:
    try:
        plugin = entry.load()
    except Exception as error:
        raise UserError(f"The plugin '{entry.name}' ({entry.value}) failed to import: {error!r}") from None
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
        raise UserError(f"The plugin '{entry.name}' ({entry.value}) is not a subclass of clt.api.Plugin.")
    return plugin


def hooks_of(plugin: type[Plugin]) -> list[str]:
    return [name for name in dir(plugin) if hasattr(inspect.getattr_static(plugin, name), "clt_impl")]


def roles_of(plugin: type[Plugin]) -> list[str]:
    return [*plugin.roles, *(hook for hook in hooks_of(plugin) if hook in EXCLUSIVE_HOOKS)]


class Plugins:
    """One branch's plugins, with their options."""

    def __init__(self, options: Mapping[str, Mapping[str, Any]], places: Places) -> None:
        installed = installed_plugins()
        self.by_name: dict[str, Plugin] = {}
        self._holders: dict[str, str] = {}
        for name, values in options.items():
            if name not in installed:
                raise UserError(at(places, ("plugins", name), unknown("plugin", name, installed)))
            self._add(name, validate(load_plugin(installed[name]), values, places, ("plugins", name)))
        for fallback in entry_points(group="clt.fallbacks"):
            if fallback.name not in self._holders:
                name = next(name for name, entry in installed.items() if entry.value == fallback.value)
                self._add(name, load_plugin(fallback)())
        self.entries = {name: installed[name] for name in self.by_name}

        self._manager = _Manager("clt")
        self._manager.add_hookspecs(Hooks)
        for name, plugin in reversed(self.by_name.items()):  # pluggy calls the last registered first
            try:
                self._manager.register(plugin, name)
            except pluggy.PluginValidationError as error:
                raise UserError(str(error)) from None

    @property
    def options(self) -> dict[str, dict[str, Any]]:
        return {name: plugin.model_dump(mode="json") for name, plugin in self.by_name.items()}

    @property
    def capturable(self) -> bool:
        return all(plugin.capturable for plugin in self.by_name.values())

    def provider(self, role: str) -> str | None:
        return self._holders.get(role)

    def call(self, hook: str, **arguments: Any) -> Any:
        """The provider's result for an exclusive hook, and otherwise a list of those that are not None."""
        return getattr(self._manager.hook, hook)(**arguments)

    def call_each(self, hook: str, **arguments: Any) -> dict[str, Any]:
        """Results by plugin, which pluggy's own call does not tell apart."""
        implementations = reversed(getattr(self._manager.hook, hook).get_hookimpls())
        return {
            each.plugin_name: each.function(*(arguments[name] for name in each.argnames))
            for each in implementations
        }

    def _add(self, name: str, plugin: Plugin) -> None:
        for hook in hooks_of(type(plugin)):
            if hook not in HOOK_NAMES:
                raise UserError(f"In the plugin '{name}': {unknown('hook', hook, HOOK_NAMES)}")
        for hook in HOOK_NAMES:
            if hasattr(plugin, hook) and hook not in hooks_of(type(plugin)):
                raise UserError(f"In the plugin '{name}': {hook} would never be called; mark it @hookimpl.")
        for role in roles_of(type(plugin)):
            if (holder := self._holders.setdefault(role, name)) != name:
                raise UserError(
                    f"The plugins '{holder}' and '{name}' both claim the role '{role}'. "
                    f"Keep one: --set plugins.{holder}=null removes '{holder}'."
                )
        self.by_name[name] = plugin


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: Any, name: str) -> Any:
        # pluggy would read every attribute, and pydantic warns about some.
        return getattr(inspect.getattr_static(type(plugin), name, None), "clt_impl", None)
