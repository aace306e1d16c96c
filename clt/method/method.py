"""A recipe's way of learning, apart from any data: its plugins, its branches and its memory."""

import copy
from dataclasses import dataclass
from functools import cached_property

from clt.core.task import Branch
from clt.data.dataset import Dataset
from clt.errors import UserError, unknown
from clt.method.plugins import Plugins, hooks_of
from clt.method.suitability import refuse_unsuited
from clt.models.backbone import Backbone
from clt.models.catalog import BUILT_IN, with_backbone_defaults
from clt.recipe.schema import Recipe, Schedule, Train
from clt.recipe.tree import merge
from clt.recipe.validation import Places, validate
from clt.runtime.device import Runtime, start_runtime

NO_PART_IN_TRAINING = {"open_data", "build_backbone", "build_model", "select_exemplars", "open_log"}


@dataclass(frozen=True)
class BranchSettings:
    name: str
    continues: bool
    """Whether it picks the exemplars and starts the next task."""
    answers: bool
    plugins: Plugins
    schedule: Schedule
    trained_as: str
    """The first branch with the same settings. Randomness ignores the branch, so the result is the same."""


class Method:
    def __init__(self, recipe: Recipe, places: Places) -> None:
        self.plugins = plugins = Plugins(recipe.plugins, places)
        data, model = with_backbone_defaults(recipe.data, recipe.model, self.provided_backbone)
        self.recipe = recipe.model_copy(update={"data": data, "model": model, "plugins": plugins.options})
        """With every default filled in."""
        self._variants: dict[str, tuple[Plugins, Train]] = {"{}": (plugins, recipe.train)}
        for branch in self.branches(1):  # so that a mistake is reported before the data is read
            refuse_unsuited(branch.plugins, recipe)

    def provided_backbone(self, name: str, image_size: int) -> Backbone | None:
        return next(iter(self.plugins.call("build_backbone", name=name, image_size=image_size)), None)

    @cached_property
    def is_closed_form(self) -> bool:
        """Whether its model follows from a frozen backbone's features alone, with no training."""
        model, fitter = self.recipe.model, self.plugins.provider("fit_head")
        others = (each.plugin for name, each in self.plugins.sources.items() if name != fitter)
        if not fitter or any(set(hooks_of(each)) - NO_PART_IN_TRAINING for each in others):
            return False
        provided = self.provided_backbone(model.backbone, self.recipe.data.image_size or 0)
        return provided.pretrained if provided else model.pretrained

    def with_white_level(self, level: int | None) -> "Method":
        """For the range that the run's images have shown, unless the recipe sets one."""
        seeing, data = copy.copy(self), self.recipe.data
        data = data.model_copy(update={"white_level": data.white_level or level})
        seeing.recipe = self.recipe.model_copy(update={"data": data})
        return seeing

    def start_runtime(self, steps: int | None = 0) -> Runtime:
        """`steps` is the length of the whole run, and None if nothing will train."""
        model, size = self.recipe.model, self.recipe.data.image_size or 32
        return start_runtime(self.recipe, steps, model.backbone not in BUILT_IN and size < 32)

    def provided_data(self, root: str) -> Dataset | None:
        return next(iter(self.plugins.call("open_data", root=root)), None)

    def quota(self, classes: int) -> int:
        """Exemplars kept of each class once there are so many classes. Refuses too few.

        Online, it is the size of the reservoir, which one class may fill.
        """
        memory, quota = self.recipe.memory, self.plugins.call("exemplar_quota", classes=classes)
        advice = f"The plugin '{self.plugins.provider('exemplar_quota')}' sets that."
        if quota is None and self.recipe.scenario.online:
            quota, advice = memory.total or 0, "Set memory.total."
        elif quota is None:
            quota, advice = memory.quota(classes), "Raise memory.per_class or memory.total."
            if memory.total and not quota:
                raise UserError(
                    f"memory.total is {memory.total}, less than one exemplar for each of the "
                    f"{classes} classes. Raise it, or set memory.per_class to 0 for no memory."
                )
        for name, plugin in self.plugins.by_name.items():
            if quota < plugin.min_exemplars:
                raise UserError(
                    f"The plugin '{name}' needs at least {plugin.min_exemplars} exemplar(s) of each class, "
                    f"and the memory keeps {quota}. {advice}"
                )
        return quota

    def images_shown(self, schedule: Schedule, new: int, exemplars: int) -> int:
        """About how many a main phase trains on."""
        if not self.recipe.scenario.online:
            return schedule.epochs * (new + exemplars)
        return min(1, schedule.epochs) * self.recipe.scenario.updates * new * (1 + bool(self.quota(1)))

    def branches(self, task: int) -> list[BranchSettings]:
        """The branch that continues comes first."""
        branches = self.plugins.call("plan_branches", task_index=task) or [Branch()]
        names = {branch.name for branch in branches if branch.name.isidentifier()} - {
            "memory",
            "frozen",
            "images",
        }
        roles = sum(branch.seeds for branch in branches), sum(branch.answers for branch in branches)
        if len(names) != len(branches) or roles != (1, 1):
            raise UserError(
                f"The plugin '{self.plugins.provider('plan_branches')}' must give its branches distinct "
                "one-word names other than 'memory', 'frozen' and 'images', "
                "and make exactly one seed and one answer."
            )
        settled: list[BranchSettings] = []
        for branch in sorted(branches, key=lambda branch: not branch.seeds):
            plugins, train = self._settings(branch)
            schedule = train.for_task(task)
            twins = (
                s.name for s in settled if (s.plugins.options, s.schedule) == (plugins.options, schedule)
            )
            twin = next(twins, branch.name)
            settled.append(BranchSettings(branch.name, branch.seeds, branch.answers, plugins, schedule, twin))
        return settled

    def _settings(self, branch: Branch) -> tuple[Plugins, Train]:
        overrides = merge({}, branch.overrides)
        if repr(overrides) not in self._variants:
            inherited = self.recipe.train.model_dump()
            # Task 0 follows an override, except where the recipe sets it apart.
            inherited["first_task"] = {k: v for k, v in inherited["first_task"].items() if v != inherited[k]}
            current = {**self.recipe.plugins, "train": inherited}
            try:
                for name in overrides.keys() - current.keys():
                    raise UserError(
                        f"{unknown('section', name, current)} List a plugin under `plugins` first."
                    )
                options = merge(current, overrides)
                train = validate(Train, options.pop("train"), {}, ("train",))
                self._variants[repr(overrides)] = Plugins(options, {}, self.plugins), train
            except UserError as error:
                raise error.within(f"the overrides of the branch '{branch.name}'") from None
        return self._variants[repr(overrides)]
