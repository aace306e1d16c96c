"""Everything that a plugin may import."""

from clt.data.augmenters import AUGMENTERS
from clt.data.batch import Batch
from clt.data.samples import Samples, upload
from clt.engine.phase import Part, Phase
from clt.engine.step import Sampler, Step, Stream
from clt.engine.task import Branch, Task
from clt.errors import UserError
from clt.losses import cosine_distance, soft_distillation
from clt.models.backbone import Backbone, Encoding
from clt.models.heads import CosineHead, Head, LinearHead
from clt.models.learner import MAIN, Learner, Output
from clt.models.resnet import Residual, ResNet, conv_bn
from clt.plugin import Plugin, hookimpl
from clt.randomness import Seeds, cycle
from clt.recipe.schema import Augmenter, Schedule, Settings

__all__ = [
    "AUGMENTERS",
    "MAIN",
    "Augmenter",
    "Backbone",
    "Batch",
    "Branch",
    "CosineHead",
    "Encoding",
    "Head",
    "Learner",
    "LinearHead",
    "Output",
    "Part",
    "Phase",
    "Plugin",
    "ResNet",
    "Residual",
    "Sampler",
    "Samples",
    "Schedule",
    "Seeds",
    "Settings",
    "Step",
    "Stream",
    "Task",
    "UserError",
    "conv_bn",
    "cosine_distance",
    "cycle",
    "hookimpl",
    "soft_distillation",
    "upload",
]
