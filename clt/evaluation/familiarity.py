"""Whether an image is like any class at all, which probabilities among the classes cannot say."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clt.core.toolkit.means import class_sums
from clt.data.samples import Samples
from clt.evaluation.held_out import HeldOut
from clt.mathematics import cosine_matrix
from clt.models.learner import Learner

SHARE_REFUSED = 0.01
"""Of the run's own images. Photos from another day and place are refused a few times as often."""
FEWEST_IMAGES = 4


class Familiarity(nn.Module):
    """An image is known if its features' cosine with some class's mean reaches a threshold."""

    means: Tensor
    threshold: Tensor

    def __init__(self, means: Tensor, threshold: Tensor) -> None:
        super().__init__()
        self.register_buffer("means", F.normalize(means))
        self.register_buffer("threshold", threshold)

    @classmethod
    def fitted(cls, means: Tensor, cosines: Tensor) -> "Familiarity | None":
        """`cosines` are the highest of images that had no part in the means."""
        from scipy.special import stdtrit

        if (count := len(cosines)) < FEWEST_IMAGES:
            return None
        threshold = cosines.kthvalue(max(1, int(SHARE_REFUSED * count))).values
        if SHARE_REFUSED * count < 1:  # too few to show that share: Student's bound for one more image
            angles = cosines.clamp(-1, 1).acos()
            widest = angles.mean() - stdtrit(count - 1, SHARE_REFUSED) * angles.std() * (1 + 1 / count) ** 0.5
            threshold = torch.minimum(threshold, widest.clamp(max=torch.pi).cos())
        return cls(means, threshold)

    def forward(self, features: Tensor) -> Tensor:
        return (F.normalize(features) @ self.means.T).amax(dim=1) >= self.threshold


def from_exemplars(learner: Learner, ranked: Samples, calibration: HeldOut) -> Familiarity | None:
    """The exemplars give the classes' means, and the calibration images how near a new image comes."""
    if not (ranked.is_kept.any() and len(calibration.samples)):
        return None
    kept = ranked.keeping(ranked.is_kept)
    units = F.normalize(calibration.inference.mean_features(learner, kept))
    sums = class_sums(units, torch.tensor(kept.labels), len(learner.head.weight))
    features = calibration.features(learner)
    held_out = torch.stack([features[name] for name in learner.answering]).mean(dim=0)
    return Familiarity.fitted(sums, cosine_matrix(held_out, sums).amax(dim=1))
