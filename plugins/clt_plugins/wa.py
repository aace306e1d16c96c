"""Zhao et al., "Maintaining Discrimination and Fairness in Class Incremental Learning", CVPR 2020."""

from clt.api import DistillingPlugin, Learner, hookimpl


class WA(DistillingPlugin):
    """Weight Aligning: distils old logits, then shrinks the new classes' weights to the old ones' length."""

    roles = ("head",)

    @hookimpl
    def after_task(self, learner: Learner) -> None:
        learner.head.align()
