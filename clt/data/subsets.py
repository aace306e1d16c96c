"""The training images that a few-shot or a long-tailed scenario keeps."""

import numpy as np

from clt.errors import UserError
from clt.recipe.schema import Scenario
from clt.runtime.randomness import Seeds


def long_tail(counts: np.ndarray, scenario: Scenario) -> np.ndarray:
    """Each class's size: largest x imbalance^(-rank / (classes - 1)), as in Cui et al. (2019)."""
    assert scenario.imbalance
    ranks = np.arange(len(counts))
    if scenario.imbalance_order == "shuffled":
        ranks = Seeds((str(scenario.order),)).generator("imbalance").permutation(ranks)
    shares = scenario.imbalance ** -(ranks / max(1, len(counts) - 1))
    largest = (counts / shares).min()  # so that every class can fill its share
    sizes = (largest * shares + 1e-9).astype(int)
    if not sizes.all():
        raise UserError(
            f"scenario.imbalance is {scenario.imbalance:g}, but the largest class can have only "
            f"{sizes.max():,} training images, which leaves the smallest none. Lower it to {sizes.max():,}."
        )
    return sizes


def kept_rows(labels: np.ndarray, tasks: np.ndarray, names: list[str], scenario: Scenario) -> np.ndarray:
    """Masks the rows that train. A class's draw depends on its name, and not on the recipe's seed."""
    kept = labels >= 0
    if not (scenario.shots or scenario.imbalance):
        return kept
    counts = np.bincount(labels[kept], minlength=len(names))
    sizes = long_tail(counts, scenario) if scenario.imbalance else counts
    kept = np.zeros(len(labels), dtype=bool)
    for label, name in enumerate(names):
        rows = Seeds((name,)).generator("subset").permutation(np.flatnonzero(labels == label))
        rows = rows[np.argsort(rows != rows[tasks[rows].argmin()], kind="stable")]  # its first task gets one
        rows = rows[: sizes[label]]
        for task in np.unique(tasks[rows]):
            kept[rows[tasks[rows] == task][: scenario.shots if task else None]] = True
    return kept
