"""The LongShortTerm strategy (Algorithm 1 of its paper)."""

from typing import Any

from clt.api import Branch, Plugin, hookimpl


class LongShortTerm(Plugin):
    """LongShortTerm: trains each task twice from the last long model, to carry on and to answer now."""

    first_task_options = ()

    long: dict[str, Any] = {}
    """Overrides for the branch that picks the exemplars and starts the next task."""
    short: dict[str, Any] = {}
    """Overrides for the branch that answers."""

    @hookimpl
    def plan_branches(self, task_index: int) -> list[Branch]:
        # Task 0 is pre-training: equal settings make its two branches one training.
        short = self.short if task_index else self.long
        return [Branch("long", self.long, answers=False), Branch("short", short, seeds=False)]
