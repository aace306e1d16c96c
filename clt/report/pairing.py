"""Student's paired test between two methods' runs of the same seeds."""

from collections.abc import Hashable, Mapping
from statistics import fmean
from typing import Literal, NamedTuple

FEWEST_PAIRS = 3
CONFIDENCE = 0.95


class Difference(NamedTuple):
    pairs: int
    mean: float | None
    low: float | None
    high: float | None
    p: float | None
    verdict: Literal["higher", "lower", "unclear", "too few seeds"]


def paired(ours: Mapping[Hashable, float | None], theirs: Mapping[Hashable, float | None]) -> Difference:
    """Takes each side's figures by seed. A seed that only one side has is left out."""
    pairs = ((value, theirs.get(seed)) for seed, value in ours.items())
    gaps = [value - other for value, other in pairs if value is not None and other is not None]
    mean = fmean(gaps) if gaps else None
    if len(gaps) < FEWEST_PAIRS:
        return Difference(len(gaps), mean, None, None, None, "too few seeds")
    if max(gaps) - min(gaps) < 1e-9:  # the seeds changed nothing, so they are one sample
        return Difference(len(gaps), mean, None, None, None, "unclear")
    from scipy.stats import ttest_1samp  # it is slow to import

    test = ttest_1samp(gaps, 0)
    low, high = map(float, test.confidence_interval(CONFIDENCE))
    verdict: Literal["higher", "lower", "unclear"] = (
        "higher" if low > 0 else "lower" if high < 0 else "unclear"
    )
    return Difference(len(gaps), mean, low, high, float(test.pvalue), verdict)
