"""A stored run, opened to compute with its models."""

from typing import Any

from clt.engine.building import restore_learner
from clt.engine.evaluation import check_data, load_test_images, make_loader
from clt.engine.inference import Inference
from clt.engine.plan import Plan
from clt.engine.runtime import start_runtime
from clt.errors import UserError, unknown
from clt.models.learner import MAIN, Learner
from clt.store.run_folder import RunFolder
from clt.store.task_folder import TaskFolder, qualified


def locate_model(saved: TaskFolder, name: str | None) -> tuple[str, str | None]:
    """The trained branch that `--branch` names, and the backbone if it names one."""
    manifest = saved.manifest
    if name is None:
        return manifest.answers, None
    models: dict[str, tuple[str, str | None]] = {
        each: (each, None) for each in manifest.branches if each != MAIN
    }
    for branch, backbones in manifest.branches.items():
        models |= {qualified(branch, backbone): (branch, backbone) for backbone in backbones}
    if name not in models:
        raise UserError(unknown("branch", name, models))
    return models[name]


class StoredRun:
    def __init__(self, folder: RunFolder, plan: Plan, task: int, branch: str | None) -> None:
        self.folder = folder
        self.plan = plan
        self.task = task
        self.branch = branch
        check_data(plan, folder.task(task), ("test",))
        self.runtime = start_runtime(plan.recipe)
        self.loader = make_loader(plan, self.runtime)
        self.inference = Inference(self.loader, self.runtime)

    def learner(self, task: int) -> Learner:
        """The chosen branch as it was after `task`. If the choice is one backbone, that alone answers."""
        saved = self.folder.task(task)
        owner, backbone = locate_model(saved, self.branch)
        plugins = next(branch.plugins for branch in self.plan.branches[task] if branch.name == owner)
        device = self.runtime.device
        learner = restore_learner(self.plan.recipe, plugins, device, saved.new_classes, saved.model(owner))
        if backbone:
            learner.set_backbones({backbone: learner.backbones[backbone]}, [backbone])
        return learner

    def evaluate(self) -> dict[str, Any]:
        tasks = self.plan.sequence.tasks[: self.task + 1]
        test = load_test_images(self.plan, self.loader, range(len(tasks)))
        scores = self.inference.evaluate(self.learner(self.task), test, tasks)[None]
        name = self.branch or self.folder.task(self.task).manifest.answers
        return {"task": self.task, "classes": tasks[-1].stop, "branch": name} | scores
