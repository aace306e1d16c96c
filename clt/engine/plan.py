"""Everything about a run that can be settled, and so checked, before training starts."""

from dataclasses import dataclass

from clt.data.scenario import TaskSequence, plan_tasks
from clt.data.sources import open_dataset
from clt.engine.plugins import Plugins
from clt.engine.task import Branch
from clt.errors import UserError, unknown
from clt.models.catalog import with_preprocessing
from clt.recipe.schema import Recipe, Schedule, Train
from clt.recipe.tree import merge
from clt.recipe.validation import Places, validate


@dataclass(frozen=True)
class BranchPlan:
    name: str
    seeds: bool
    answers: bool
    plugins: Plugins
    schedule: Schedule
    trained_as: str
    """The first branch with the same settings. Randomness ignores the branch, so the result is the same."""


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    """With every default filled in."""
    sequence: TaskSequence
    branches: list[list[BranchPlan]]
    """For each task, the seeding branch first."""

    def quota(self, task: int) -> int:
        return self.recipe.memory.quota(self.sequence.tasks[task].stop)

    def exemplars_before(self, task: int) -> int:
        if task == 0:
            return 0
        counts = self.sequence.train_counts[: self.sequence.tasks[task].start]
        return int(counts.clip(max=self.quota(task - 1)).sum())

    def new_images(self, task: int) -> int:
        return int(self.sequence.train_counts[self.sequence.tasks[task]].sum())

    def images_to_train(self, task: int, first_branch: int = 0) -> int:
        """How many images the main phases of a task show."""
        branches = self.branches[task][first_branch:]
        epochs = sum(branch.schedule.epochs for branch in branches if branch.trained_as == branch.name)
        return epochs * (self.new_images(task) + self.exemplars_before(task))


def make_plan(recipe: Recipe, places: Places) -> Plan:
    plugins = Plugins(recipe.plugins, places)
    data = with_preprocessing(recipe.data, recipe.model)
    recipe = recipe.model_copy(update={"data": data, "plugins": plugins.options})
    variants = _Variants(recipe, plugins)
    variants.plan(1)  # a mistake in a branch's overrides is reported before the data is read
    sequence = plan_tasks(open_dataset(data), recipe.scenario)
    if recipe.memory.total and recipe.memory.total < len(sequence.classes):
        raise UserError(
            f"memory.total is {recipe.memory.total}, less than one exemplar for each of the "
            f"{len(sequence.classes)} classes. Raise it, or set memory.per_class to 0 for no memory."
        )
    return Plan(recipe, sequence, [variants.plan(index) for index in range(len(sequence.tasks))])


class _Variants:
    """The recipe under each branch's overrides, validated once."""

    def __init__(self, recipe: Recipe, plugins: Plugins) -> None:
        self.recipe = recipe
        self.plugins = plugins
        self.known: dict[str, tuple[Plugins, Train]] = {"{}": (plugins, recipe.train)}

    def plan(self, index: int) -> list[BranchPlan]:
        branches = self.plugins.call("plan_branches", task_index=index) or [Branch()]
        names = {branch.name for branch in branches if branch.name.isidentifier()}
        roles = sum(branch.seeds for branch in branches), sum(branch.answers for branch in branches)
        if len(names) != len(branches) or roles != (1, 1):
            raise UserError(
                f"The plugin '{self.plugins.provider('plan_branches')}' must give its branches distinct "
                "one-word names, and make exactly one seed and one answer."
            )
        plans: list[BranchPlan] = []
        for branch in sorted(branches, key=lambda branch: not branch.seeds):
            plugins, train = self._settings(branch)
            schedule = train.for_task(index)
            twins = (p.name for p in plans if (p.plugins.options, p.schedule) == (plugins.options, schedule))
            twin = next(twins, branch.name)
            plans.append(BranchPlan(branch.name, branch.seeds, branch.answers, plugins, schedule, twin))
        return plans

    def _settings(self, branch: Branch) -> tuple[Plugins, Train]:
        overrides = merge({}, branch.overrides)
        if repr(overrides) not in self.known:
            current = {**self.recipe.plugins, "train": self.recipe.train.model_dump()}
            try:
                for name in overrides.keys() - current.keys():
                    raise UserError(
                        f"{unknown('section', name, current)} List a plugin under `plugins` first."
                    )
                options = merge(current, overrides)
                train = validate(Train, options.pop("train"), {}, ("train",))
                self.known[repr(overrides)] = Plugins(options, {}), train
            except UserError as error:
                raise UserError(f"In the overrides of the branch '{branch.name}': {error}") from None
        return self.known[repr(overrides)]
