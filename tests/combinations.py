"""Trains each pair of methods for a moment. Run as a script, it prints the table in docs/methods.md."""

import tempfile
from pathlib import Path

import timm
import torch
from helpers import metrics_of, train, write_folders, write_recipe
from safetensors.torch import save_file

from clt.errors import UserError

ON_A_VIT = ["l2p", "dualprompt", "coda_prompt", "ssiat", "ease", "adapter", "lora"]
HOSTS = [
    *("replay", "er_ace", "lwf", "icarl", "lucir", "bic", "wa", "podnet", "vitil", "der", "memo", "foster"),
    *("dualnet", "simplecil", "ranpac", "fecam", "fetril", "slca", *ON_A_VIT[:5]),
]
ADDITIONS = [
    *("bimeco", "longshortterm", "mda", "cwd", "aanet", "mnemonics", "tpcil", "dde", "ewc", "derpp"),
    *("nearest_mean", "balanced_finetune", "strong_augment", "mixing", *ON_A_VIT[5:]),
]
QUICK = {
    "bic": {"correction_epochs": 1},
    "podnet": {"finetune_epochs": 1, "proxies": 2},
    "vitil": {"finetune_epochs": 1},
    "ranpac": {"features": 20},
    "fetril": {"epochs": 1},
    "slca": {"draws": 4, "align_epochs": 1},
    "ssiat": {"draws": 4, "align_epochs": 1},
    "dualprompt": {"general_blocks": 1, "expert_blocks": 1},
    "coda_prompt": {"blocks": 1, "components": 2},
    "longshortterm": {"short": {"train.lr": 0.02}},
    "mnemonics": {"steps": 1},
    "balanced_finetune": {"epochs": 1},
}
SCENARIOS = {
    "Online": {"scenario.online": True, "scenario.evaluations": 2, "memory": {"per_class": None, "total": 8}},
    "Domains": {"scenario.domains": ["day", "night"], "scenario.shots": 2, "scenario.imbalance": 2},
}


class Trial:
    def __init__(self, folder):
        self.folder = folder
        for domain, side in (("day", 8), ("night", 9)):
            write_folders(folder / "data" / domain, "abcd", train=3, test=1, size=(side, side))
        torch.manual_seed(0)
        options = {"depth": 2, "patch_size": 4}
        vit = timm.create_model("test_vit", num_classes=0, img_size=8, **options)
        save_file(vit.state_dict(), folder / "model.safetensors")
        self.vit = {"backbone": "test_vit", "weights": str(folder), "options": options}

    def works(self, names, changes=None):
        """False if it is refused before training. Any other failure is raised."""
        settings = {
            "data.image_size": 8,
            "scenario.first": 2,
            "train": {"epochs": 1, "batch_size": 8, "lr": 0.01},
        }
        settings |= {"precision": "float32", "checkpoint.every_seconds": 60}
        settings |= {"model": self.vit} if set(names) & set(ON_A_VIT) else {}
        data = self.folder / "data" / ("" if changes is SCENARIOS["Domains"] else "day")
        plugins = {name: QUICK.get(name, {}) for name in names}
        recipe = write_recipe(self.folder / "recipe.yaml", data, plugins, **settings | (changes or {}))
        with tempfile.TemporaryDirectory() as scratch:
            try:
                train(recipe, run := Path(scratch, "run"))
            except UserError:
                if run.exists():
                    raise
                return False
            assert len(metrics_of(run)["tasks"]) == 2
        return True

    def row(self, name):
        """An addition is tried on replay, beside each addition that the table has below it."""
        host = [] if name in HOSTS else ["replay"]
        others = ADDITIONS if name in HOSTS else ADDITIONS[ADDITIONS.index(name) + 1 :]
        refused = [f"`{other}`" for other in others if not self.works([*host, name, other])]
        scenarios = ["yes" if self.works([*host, name], each) else "no" for each in SCENARIOS.values()]
        return f"| `{name}` | {', '.join(refused) or 'none'} | {' | '.join(scenarios)} |"


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder))
        for name in HOSTS + ADDITIONS:
            print(trial.row(name), flush=True)
