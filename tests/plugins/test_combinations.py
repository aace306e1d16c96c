from pathlib import Path

import pytest
from combinations import ADDITIONS, HOSTS, Trial

from clt.method.discovery import installed_plugins

MANUAL = (Path(__file__).parents[2] / "docs/methods.md").read_text().splitlines()


@pytest.mark.parametrize("name", HOSTS + ADDITIONS)
def test_the_manual_says_what_trains_and_what_is_refused(tmp_path, name):
    assert Trial(tmp_path).row(name) in MANUAL


def test_the_table_leaves_no_method_out():
    built_in = {name for name, entry in installed_plugins().items() if entry.dist.name == "clt"}
    selectors, others = (
        {"herding", "random", "entropy", "distance"},
        {"finetune", "joint", "patch_mean", "stages"},
    )
    assert built_in - {*HOSTS, *ADDITIONS} == {*selectors, *others, "tensorboard", "wandb"}
