"""Images that no model trains on, with the features that backbones have computed of them."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from clt.data.dataset import Labelled
from clt.data.encoding import encode_for_testing
from clt.data.loader import side_by_side
from clt.evaluation.inference import Inference
from clt.models.learner import Learner
from clt.store.task_folder import TaskFolder, image_file
from clt.store.tensors import digest, prefixed, under

FEATURES = "features."


class HeldOut:
    """It only grows, so a backbone that has not changed need see only the images that came since."""

    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self.samples = inference.loader.nothing()
        self.tasks = np.empty(0, dtype=np.int64)
        """The task that brought each image, which may be later than the one that brought its class."""
        self.known: dict[str, Tensor] = {}
        """Features of the first rows, by the digest of the backbone's weights."""
        self.current: set[str] = set()
        """The digests that were asked for since the last images came."""

    def add(self, images: Labelled, tasks: int | np.ndarray) -> None:
        """Adds images of one task or of several, in the order of their tasks and then of their classes."""
        order = np.lexsort((images.labels, tasks := np.broadcast_to(tasks, images.labels.shape)))
        self.samples += self.inference.loader.samples(
            [images.images[row] for row in order], images.labels[order]
        )
        self.tasks = np.append(self.tasks, tasks[order])
        self.known = {key: features for key, features in self.known.items() if key in self.current}
        self.current = set()

    def forget_features(self) -> None:
        """For those of a backbone that goes on training."""
        self.known, self.current = {}, set()

    def add_stored(self, saved: TaskFolder, name: str, trust_features: bool = True) -> None:
        if not saved.has(name):
            return
        (images, others), first, known = saved.images(name), len(self.samples), self.known
        self.add(images, saved.manifest.task)
        for key, features in under(FEATURES, others).items() if trust_features else ():
            if len(earlier := known.get(key, features[:0])) == first:
                known[key] = torch.cat([earlier, features])
        self.known, self.current = known, set(known)

    def features(self, learner: Learner) -> dict[str, Tensor]:
        """Backbones that lack the same rows share one pass, so that each image is decoded once."""
        keys = {name: digest(backbone.state_dict()) for name, backbone in learner.backbones.items()}
        lacking: dict[int, list[str]] = {}
        for key, name in {key: name for name, key in keys.items()}.items():
            earlier = self.known.setdefault(key, torch.empty(0, learner.width))
            lacking.setdefault(len(earlier), []).append(name)
        for first, names in lacking.items():
            starts = [first, *(first + 1 + np.flatnonzero(np.diff(self.tasks[first:]))).tolist()]
            for name, later in self.inference.features(learner, self.samples, names, starts).items():
                self.known[keys[name]] = torch.cat([self.known[keys[name]], later])
        self.current.update(keys.values())
        return {name: self.known[key] for name, key in keys.items()}

    def file_of_last(self, count: int, class_ids: np.ndarray) -> bytes:
        viewer = self.inference.loader.viewer
        contents = side_by_side(
            partial(encode_for_testing, viewer=viewer), self.samples.images[-count:], viewer.size
        )
        features = {key: self.known[key][-count:] for key in sorted(self.current)}
        return image_file(contents, class_ids[self.samples.labels[-count:]], prefixed(FEATURES, features))
