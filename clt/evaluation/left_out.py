"""Fits a closed-form head on every image, and judges it by leaving each group of near copies out in turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clt.core.hookspecs import LeftOut
from clt.core.toolkit.means import class_sums
from clt.data.samples import upload
from clt.evaluation.classifier import Classifier
from clt.evaluation.familiarity import Familiarity
from clt.evaluation.metrics import Basis
from clt.evaluation.scores import CALIBRATING_LOGITS, ROWS, Score, fit_temperature
from clt.evaluation.tally import Tally
from clt.mathematics import left_out_cosines
from clt.store.image_record import ImageRecord, Role

SCORING_LOGITS = 100_000_000
"""Beyond these, a sample of the images is scored, so that a small delivery to a large run stays quick."""
LEFT_OUT, TEST_SPLITS = "the deliveries, each left out of the model in turn", "the deliveries' test parts"


@dataclass(frozen=True)
class Examples:
    """Images as a closed-form head sees them. Labels are the head's rows."""

    features: np.ndarray
    labels: np.ndarray
    tasks: np.ndarray
    groups: np.ndarray

    def keeping(self, mask: np.ndarray) -> "Examples":
        return Examples(*(each[mask] for each in vars(self).values()))


class Fit:
    """Making one sets the classifier's head."""

    @torch.no_grad()
    def __init__(
        self, classifier: Classifier, record: ImageRecord, features: Sequence[np.ndarray], ids: Sequence[int]
    ) -> None:
        """`features` are each delivery's, row for row with the record. `ids` are the classes', in order."""
        rows = np.empty(max(ids) + 1, dtype=np.int64)
        rows[list(ids)] = np.arange(len(ids))
        columns = rows[record["class_id"]], record["task"].astype(np.int64), record["group"]
        everything, roles = Examples(np.concatenate(features), *columns), record["role"]
        self.train, self.test = (
            everything.keeping(roles == Role.TRAIN),
            everything.keeping(roles == Role.TEST),
        )
        self.classifier, self.classes = classifier, len(ids)
        self.features, self.labels = self._on_device(self.train.features), self._on_device(self.train.labels)
        self.left_out: LeftOut = classifier.plugins.call(
            "fit_head", learner=classifier.learner, features=self.features, labels=self.labels
        )

    @cached_property
    def can_be_judged(self) -> np.ndarray:
        """Whether each training image's class is still there when its group is left out."""
        first_groups = np.empty(self.classes, dtype=np.int64)
        first_groups[self.train.labels] = self.train.groups
        others = np.bincount(self.train.labels, self.train.groups != first_groups[self.train.labels])
        return others[self.train.labels] > 0

    def batches(
        self, chosen: np.ndarray, left_out: LeftOut | None = None
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """The chosen training rows, some at a time, with their logits when their group is left out."""
        groups = self.train.groups
        rows = np.flatnonzero(np.isin(groups, groups[chosen]))
        rows = rows[groups[rows].argsort(kind="stable")]
        _, starts, sizes = np.unique(groups[rows], return_index=True, return_counts=True)
        for size in np.unique(sizes).tolist():
            alike, step = rows[starts[sizes == size, None] + np.arange(size)], max(1, ROWS // size)
            for some in (alike[at : at + step] for at in range(0, len(alike), step)):
                with torch.no_grad():
                    logits = (left_out or self.left_out)(self._on_device(some)).flatten(0, 1)
                wanted = chosen[some := some.ravel()]
                yield some[wanted], logits if wanted.all() else logits[self._on_device(wanted)]

    @torch.no_grad()
    def score(self, head_rows: Sequence[range], calibrate: bool = False) -> tuple[Score, Basis]:
        """A delivery that has test images is judged on those, and any other on its training images."""
        judged = self.can_be_judged & ~np.isin(self.train.tasks, self.test.tasks)
        most = SCORING_LOGITS // self.classes
        own, tests = (
            self._sample(self.train, judged, most),
            self._sample(self.test, self.test.labels >= 0, most),
        )
        scored = self.train.keeping(own), self.test.keeping(tests)
        labels, tasks = (np.concatenate([vars(each)[key] for each in scored]) for key in ("labels", "tasks"))
        tally, places = Tally(head_rows, self._on_device(labels), self._on_device(tasks)), own.cumsum() - 1
        for rows, logits in self.batches(own):
            tally.add(self._on_device(places[rows]), logits)
        backbone, first = self.classifier.learner.answering[0], int(own.sum())
        for at in range(0, int(tests.sum()), ROWS):
            logits = self.classifier.logits({backbone: self._on_device(scored[1].features[at : at + ROWS])})
            tally.add(slice(first + at, first + at + ROWS), logits)
        sources = [LEFT_OUT] * bool(own.any() or not tests.any()) + [TEST_SPLITS] * bool(tests.any())
        is_sample = len(labels) < judged.sum() + len(tests)
        basis = Basis("a sample of " * bool(is_sample) + ", and of ".join(sources), 0)
        return Score(tally.metrics(), tally.confusion(), self._temperature() if calibrate else None), basis

    @torch.no_grad()
    def familiarity(self) -> Familiarity | None:
        units = F.normalize(self.features)
        sums = class_sums(units, self.labels, self.classes)
        counts = class_sums(torch.ones_like(units[:, :1]), self.labels, self.classes)
        batches = self.batches(
            self._calibrating, lambda rows: left_out_cosines(sums, counts, units[rows], self.labels[rows])
        )
        return Familiarity.fitted(sums, torch.cat([sums[:0, 0], *(each.amax(dim=1) for _, each in batches)]))

    def _temperature(self) -> float | None:
        if not (batches := list(self.batches(self._calibrating))):
            return None
        rows, logits = zip(*batches, strict=True)
        return fit_temperature(torch.cat(logits), self.labels[self._on_device(np.concatenate(rows))])

    @cached_property
    def _calibrating(self) -> np.ndarray:
        """One image of each class in a group, since its near copies are no further evidence."""
        train, is_first = self.train, np.ones_like(self.can_be_judged)
        order = np.lexsort((train.features[:, 0], train.labels, train.groups))  # whatever order they came in
        is_first[order[1:]] = (np.diff(train.groups[order]) != 0) | (np.diff(train.labels[order]) != 0)
        return _lowest(self.train.groups, is_first & self.can_be_judged, CALIBRATING_LOGITS // self.classes)

    def _sample(self, examples: Examples, allowed: np.ndarray, most: int) -> np.ndarray:
        """A small last delivery joins the sample whole, since it is what the user will ask about."""
        latest = allowed & (examples.tasks == self.train.tasks[-1])
        return _lowest(examples.groups, allowed, most) | latest & (latest.sum() <= most // 100)

    def _on_device(self, array: np.ndarray) -> Tensor:
        return upload(array, self.classifier.learner.mean)


def _lowest(groups: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    """About `most` of the allowed rows. A group's name is a hash, so the lowest are a fair sample."""
    keys = groups[allowed] % 2**32  # the high bits are lower in a large group, which has the lowest of many
    return allowed & (groups % 2**32 <= np.partition(keys, most)[most]) if len(keys) > most else allowed
