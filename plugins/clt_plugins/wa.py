"""Zhao et al., "Maintaining Discrimination and Fairness in Class Incremental Learning", CVPR 2020."""

from clt.api import DistillingPlugin, Learner, Phase, hookimpl


class WA(DistillingPlugin):
    """Weight Aligning: distils old logits, then shrinks the new classes' weights to the old ones' length."""

    roles = ("head",)
    first_task_options = ("non_negative",)
    not_in_domains = "it aligns new classes with old ones, and a domain brings none"

    non_negative: bool = True
    """Clip the class weights at 0 after each step, so that a longer row means larger logits."""

    @hookimpl(trylast=True)
    def plan_phases(self, learner: Learner, phases: list[Phase]) -> None:
        def clip() -> None:
            learner.head.set_weight(learner.head.weight.clamp(min=0))

        # Clipping rows that were learned without it would ruin them.
        if self.non_negative and (learner.head.old >= 0).all():
            for phase in phases:
                phase.constraints.append(clip)

    @hookimpl
    def after_task(self, learner: Learner) -> None:
        learner.head.align()
