"""Refuses a method in a scenario for which it makes no sense."""

from clt.errors import UserError
from clt.method.plugins import Plugins
from clt.recipe.schema import Recipe

CHOOSING_HOOKS = ("reserve_exemplars", "edit_exemplars")


def refuse_unsuited(plugins: Plugins, recipe: Recipe) -> None:
    scenario, choosers = recipe.scenario, [plugins.provider(hook) for hook in CHOOSING_HOOKS]
    for name, plugin in plugins.by_name.items():
        reason = plugin.not_online or "it sets exemplars, which online is left to chance" * (name in choosers)
        if scenario.online and reason:
            raise UserError(f"The plugin '{name}' cannot learn online: {reason}.")
        if scenario.domains and plugin.not_in_domains:
            raise UserError(f"The plugin '{name}' cannot learn domains: {plugin.not_in_domains}.")
    if scenario.online and recipe.memory.per_class and not plugins.provider("exemplar_quota"):
        raise UserError(
            "An online stream has one reservoir for all classes. Give its size, as in "
            "--set memory.total=2000, or go without one with --set memory.per_class=0."
        )
