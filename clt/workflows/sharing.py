"""All that decides the weights of task 0, so that runs in which it is the same can train it once."""

import hashlib
import json
from importlib.metadata import version
from typing import Any

from clt.errors import some
from clt.method.building import CPU, build_learner
from clt.method.method import BranchSettings, Method
from clt.recipe.schema import PREPROCESSING
from clt.recipe.tree import Tree, differences, flattened
from clt.runtime.device import Runtime
from clt.store.files import hash_of
from clt.store.run_folder import RunFolder
from clt.workflows.plan import RunPlan
from clt.workflows.promises import broken_promises

LATER_TASKS = {"order", "classes", "first", "increment", "shots"}
"""The keys of `scenario` that reach task 0 through its classes alone."""
WHOLE = "every_setting"
"""Present if some plugin does not truly say what it does to task 0, which can then only be copied whole."""


def settings_signature(method: Method) -> Tree:
    """The part that the recipe alone decides."""
    recipe, branches = method.recipe, method.branches(0)
    learner = build_learner(method, branches[0].plugins, CPU)
    first = next(iter(learner.backbones.values()))
    layout = hashlib.sha256(repr([first, learner.parts]).encode()).hexdigest()[:12]
    signature = recipe.model_dump(mode="json", include={"seed", "model", "deterministic", "micro_batch"})
    signature["model"] |= {"head": type(learner.head).__name__, "layers": layout}
    signature["data"] = recipe.data.model_dump(
        mode="json", include={*PREPROCESSING, "white_level", "augment", "calibration"}
    )
    signature["train"] = branches[0].schedule.model_dump(mode="json")
    signature["plugins"] = _declared(branches[0])
    if branches[0].plugins.provider("reserve_exemplars"):  # what task 0 holds back depends on the budget
        signature["memory"] = recipe.memory.model_dump() | {
            "set_by": method.plugins.provider("exemplar_quota")
        }
    if scenario := recipe.scenario.model_dump(exclude_defaults=True, exclude=LATER_TASKS):
        signature["scenario"] = scenario
    if recipe.scenario.online:  # task 0 replays from its reservoir, and its history has its scores
        scenario |= {"reservoir": method.quota(1), "scored_midway": method.plugins.answers_midway}
    is_forked = any(each.trained_as != branches[0].name for each in branches)
    is_undeclared = any(each.first_task_options is None for each in method.plugins.by_name.values())
    if is_forked or is_undeclared or broken_promises(method):
        sources = {name: source.version for name, source in method.plugins.sources.items()}
        signature[WHOLE] = recipe.model_dump(mode="json", include={"plugins", "memory"})
        signature[WHOLE] |= {"versions": sources, "order": list(sources)}
    return signature


def first_task_signature(plan: RunPlan, runtime: Runtime) -> Tree:
    first, order = plan.tasks[0], plan.sequence.train.labels[plan.sequence.train_tasks == 0].tolist()
    images = [record.sha256 for record in plan.survey.splits["train"][: first.stop]]
    signature = settings_signature(plan.method)
    signature["data"] |= {
        "classes": plan.sequence.classes[: first.stop],
        "images": hash_of([order, images])[:12],
    }
    if WHOLE in signature or plan.recipe.scenario.online:
        tests = [record.sha256 for record in plan.survey.splits["test"][: first.stop]]
        signature["data"]["test_images"] = hash_of(tests)[:12]
    return signature | {
        "hardware": runtime.describe(),
        "versions": {name: version(name) for name in ("clt", "torch")},
    }


def why_not_shared(signature: Tree, base: RunFolder) -> str | None:
    """None if the base's task 0 is what training afresh would give."""
    if not base.finished_tasks():
        return "it has not finished task 0"
    theirs = base.record(0).manifest.first_task
    if theirs is None:
        return "its task 0 came from `clt learn`"
    # The full list of settings differs whenever anything does, so it is named only if nothing else is.
    ours_, theirs_ = (
        flattened({k: v for k, v in each.items() if k != WHOLE}) for each in (signature, theirs)
    )
    keys = differences(ours_, theirs_) or differences(signature, theirs)
    here, there = flattened(signature), flattened(theirs)
    return (
        some([f"{key} is {_shown(here.get(key))} here and {_shown(there.get(key))} there" for key in keys], 4)
        or None
    )


def _declared(branch: BranchSettings) -> dict[str, Any]:
    declared: dict[str, Any] = {}
    for name, plugin in branch.plugins.by_name.items():
        if plugin.first_task_options != ():
            options = plugin.model_dump(mode="json", include=set(plugin.first_task_options or ()) or None)
            declared[name] = options | {
                "version": branch.plugins.sources[name].version,
                "place": len(declared),
            }
    return declared or {"none": None}


def _shown(value: Any) -> str:
    text = "absent" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) < 60 else f"{text[:56]}..."
