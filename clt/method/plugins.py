"""Checks that a recipe's plugins fit together, and calls their hooks."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pluggy

from clt.core.hookspecs import Hooks
from clt.core.plugin import Plugin
from clt.errors import CltError, UserError, unknown
from clt.method import discovery
from clt.recipe import registry
from clt.recipe.loading import PLUGIN_FILE
from clt.recipe.validation import Places, at, validate

HOOK_NAMES = [name for name in vars(Hooks) if not name.startswith("_")]
EXCLUSIVE_HOOKS = [name for name in HOOK_NAMES if getattr(Hooks, name).clt_spec["firstresult"]]
HOOKS_OUTSIDE_STEPS = {
    *("open_data", "open_log", "plan_branches", "augment", "classify", "fit_head"),
    *("exemplar_quota", "reserve_exemplars", "select_exemplars", "edit_exemplars"),
}


class Source(NamedTuple):
    plugin: type[Plugin]
    package: str
    version: str
    file: str | None = None

    def is_trusted(self, harmless_hooks: set[str]) -> bool:
        """clt's tests check its own plugins, and one with only these hooks has nothing to check."""
        return self.package == "clt" or set(hooks_of(self.plugin)) <= harmless_hooks


def hooks_of(plugin: type[Plugin]) -> list[str]:
    return [name for name in dir(plugin) if hasattr(inspect.getattr_static(plugin, name), "clt_impl")]


def roles_of(plugin: type[Plugin]) -> list[str]:
    return [*plugin.roles, *(hook for hook in hooks_of(plugin) if hook in EXCLUSIVE_HOOKS)]


class Plugins:
    """One branch's plugins, with their options."""

    def __init__(
        self, options: Mapping[str, Mapping[str, Any]], places: Places, like: "Plugins | None" = None
    ) -> None:
        """A branch's plugins are `like` the recipe's: its overrides can change options, but load no code."""
        self.sources: dict[str, Source] = like.sources if like else _find(options, places)
        self.by_name: dict[str, Plugin] = {}
        self._holders: dict[str, str] = {}
        for name, source in self.sources.items():
            values = {key: value for key, value in options.get(name, {}).items() if key != PLUGIN_FILE}
            self._add(name, validate(source.plugin, values, places, ("plugins", name)))

        manager = pluggy.PluginManager("clt")
        manager.add_hookspecs(Hooks)
        for name, plugin in reversed(self.by_name.items()):  # pluggy calls the last registered first
            try:
                manager.register(plugin, name)
            except pluggy.PluginValidationError as error:
                raise UserError(str(error)) from None
        self._implementations = {}
        for hook in HOOK_NAMES:
            found = list(reversed(getattr(manager.hook, hook).get_hookimpls()))
            for name in (each.plugin_name for each in found if each.wrapper or each.hookwrapper):
                raise UserError(f"In the plugin '{name}': clt runs no wrappers. Make {hook} a plain hook.")
            # A plugin that replaces a provider comes before it.
            self._implementations[hook] = sorted(
                found, key=lambda each: each.plugin_name != self._holders.get(hook)
            )

    @property
    def file_versions(self) -> set[str]:
        return {source.version for source in self.sources.values() if source.file}

    @property
    def options(self) -> dict[str, dict[str, Any]]:
        return {
            name: ({PLUGIN_FILE: source.file} if source.file else {})
            | self.by_name[name].model_dump(mode="json")
            for name, source in self.sources.items()
        }

    @property
    def uncapturable(self) -> list[str]:
        """A graph repeats one step's Python values for good, so it takes a promise."""
        return [
            name
            for name, plugin in self.by_name.items()
            if not (
                self.sources[name].is_trusted(HOOKS_OUTSIDE_STEPS)
                if plugin.capturable is None
                else plugin.capturable
            )
        ]

    @property
    def answers_midway(self) -> bool:
        """False for a method whose way of answering is ready only at a task's end."""
        return not (self.provider("classify") or self.provider("fit_head"))

    def provider(self, role: str) -> str | None:
        return self._holders.get(role)

    def implements(self, hook: str) -> bool:
        return bool(self._implementations[hook])

    def call(self, hook: str, **arguments: Any) -> Any:
        """The provider's result for an exclusive hook, and otherwise a list of those that are not None."""
        results = [result for result in self.call_each(hook, **arguments).values() if result is not None]
        return next(iter(results), None) if hook in EXCLUSIVE_HOOKS else results

    def call_each(self, hook: str, **arguments: Any) -> dict[str, Any]:
        """Results by plugin, which pluggy's own call does not tell apart.

        An exclusive hook has one at most. Where its provider gives None, the one that it replaced answers.
        """
        results = {}
        for each in self._implementations[hook]:
            try:
                result = each.function(*(arguments[name] for name in each.argnames))
            except Exception as error:
                if not isinstance(error, CltError):
                    error.add_note(f"This was raised in the hook {hook} of the plugin '{each.plugin_name}'.")
                raise
            if hook not in EXCLUSIVE_HOOKS:
                results[each.plugin_name] = result
            elif result is not None:
                return {each.plugin_name: result}
        return results

    def _add(self, name: str, plugin: Plugin) -> None:
        hooks = hooks_of(type(plugin))
        for hook in set(hooks) - set(HOOK_NAMES):
            raise UserError(f"In the plugin '{name}': {unknown('hook', hook, HOOK_NAMES)}")
        for hook in HOOK_NAMES:
            if hasattr(plugin, hook) and hook not in hooks:
                raise UserError(f"In the plugin '{name}': {hook} would never be called; mark it @hookimpl.")
        self.by_name[name] = plugin
        for role in roles_of(type(plugin)):
            holder = self._holders.setdefault(role, name)
            takers = [each for each in (holder, name) if role in self.by_name[each].replaces]
            if holder != name and len(takers) != 1:
                raise UserError(
                    f"The plugins '{holder}' and '{name}' both claim the role '{role}'. "
                    f"Keep one: --set plugins.{holder}=null removes '{holder}'."
                )
            self._holders[role] = takers[0] if takers else name


def _find(options: Mapping[str, Mapping[str, Any]], places: Places) -> dict[str, Source]:
    """The recipe's plugins, and then those that fill a role that none of them does."""
    installed = discovery.installed_plugins()

    def source(name: str, file: str | None) -> Source:
        if file:
            plugin, version = discovery.load_plugin_file(name, Path(file))
            return Source(plugin, Path(file).name, version, file)
        if name not in installed:
            advice = f" For a plugin in a file of your own, write `{name}: {{{PLUGIN_FILE}: {name}.py}}`."
            raise UserError(at(places, ("plugins", name), unknown("plugin", name, installed) + advice))
        entry = installed[name]
        package = (entry.dist.name, entry.dist.version) if entry.dist else (entry.module, "unknown")
        return Source(discovery.load_plugin(entry), *package)

    sources = {name: source(name, values.get(PLUGIN_FILE)) for name, values in options.items()}
    for role, fallback in registry.installed("clt.fallbacks").items():
        if not any(role in roles_of(each.plugin) for each in sources.values()):
            name = next(name for name, entry in installed.items() if entry.value == fallback.value)
            sources[name] = source(name, None)
    return sources
