"""The baseline that every rehearsal method builds on."""

from clt.api import Learner, LinearHead, Plugin, hookimpl


class Replay(Plugin):
    """Replay: a linear head, trained with cross-entropy on the new images and the memory together."""

    roles = ("head",)
    first_task_options = ()

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        learner.head = LinearHead(learner.width)
