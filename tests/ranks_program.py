"""Run under torchrun by test_ranks.py: trains recipes, and records each rank's tensors."""

import sys
from pathlib import Path

from clt import ranks
from clt.engine.branch import BranchTraining
from clt.engine.runs import start
from clt.recipe.loading import load_recipe
from clt.report.progress import Progress
from clt.store.tensors import digest


def recording(training):
    train(training)
    rolling = training.rolling
    with path.with_suffix(f".rank{ranks.rank()}").open("a") as file:
        print(digest(rolling.models[training.branch.name]), digest(rolling.exemplars), file=file)


train, BranchTraining.run = BranchTraining.run, recording
with ranks.joined():
    for path in map(Path, sys.argv[1:]):
        start(load_recipe(str(path)), path.with_suffix(""), Progress())
