"""Petit et al., "FeTrIL: Feature Translation for Exemplar-Free Class-Incremental Learning", WACV 2023."""

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clt.api import (
    SHARPNESS,
    ClassStatistics,
    CosineHead,
    Learner,
    Task,
    cosine_matrix,
    hookimpl,
    own_features,
    train_head,
)
from clt_plugins.frozen import Frozen


class FeTrIL(Frozen):
    """FeTrIL: on a frozen backbone, new classes' features stand in for old ones, moved to their means."""

    per_class = ("gaussian_*",)
    not_online = "its head makes many passes over the task's features"

    epochs: PositiveInt = 50
    """Passes of the head over the real and the moved features."""
    lr: PositiveFloat = 0.1
    """The first learning rate of those, which decays along a cosine."""

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        learner.head = CosineHead(learner.width)

    @hookimpl
    def after_task(self, task: Task, learner: Learner) -> None:
        statistics, (features, labels) = ClassStatistics(learner), own_features(task, learner)
        statistics.add(task, features, labels, covariances=False)
        everything = with_pseudo_features(statistics.means, features, labels)
        learner.head.set_weight(F.normalize(statistics.means))
        learner.head.get_parameter("scale").data.fill_(SHARPNESS)
        train_head(learner, lambda: everything, self.epochs, self.lr)


def with_pseudo_features(means: Tensor, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each class gets the features of the nearest class that has any, moved from that mean to its own."""
    present = labels.unique()
    donors = present[cosine_matrix(means, means[present]).argmax(dim=1)]
    donors[present] = present
    classes, rows = (donors[:, None] == labels).nonzero().T
    return features[rows] + (means - means[donors])[classes], classes
