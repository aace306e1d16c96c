"""Everything that a plugin may import. docs/api.md describes each name."""

from clt.core.hookspecs import LeftOut, Log
from clt.core.phase import Part, Phase
from clt.core.plugin import Plugin, hookimpl
from clt.core.step import Sampler, Step, Stream
from clt.core.task import Branch, Task
from clt.core.toolkit.adapting import Passes, add_adapters, add_lora, is_adapted, twin_of, vit_of
from clt.core.toolkit.balanced import balanced_finetuning, memory_batches, replay_in_halves
from clt.core.toolkit.distilling import DistillingPlugin
from clt.core.toolkit.importance import flat_weights, importance_phase
from clt.core.toolkit.masking import MaskingPlugin
from clt.core.toolkit.means import SHARPNESS, NearestMeanPlugin, class_sums, imprint_means, new_class_features
from clt.core.toolkit.prompting import KeyedPlugin, Prompted, prompted_in
from clt.core.toolkit.statistics import ClassStatistics, own_features, train_head
from clt.data.augmenters import AUGMENTERS
from clt.data.batch import Batch
from clt.data.dataset import Blob, Dataset, Split
from clt.data.samples import Samples, upload
from clt.errors import UserError
from clt.mathematics import (
    cosine_distance,
    cosine_matrix,
    left_out_cosines,
    masked_mean,
    soft_distillation,
    sums_without,
    with_columns,
)
from clt.models.backbone import Backbone, Encoding, stage_ends
from clt.models.heads import CosineHead, Head, LinearHead
from clt.models.learner import Learner, Output
from clt.models.resnet import Residual, ResNet, conv_bn
from clt.recipe.schema import Augmenter, Schedule
from clt.runtime.randomness import Seeds, cycle

__all__ = [
    "AUGMENTERS",
    "SHARPNESS",
    "Augmenter",
    "Backbone",
    "Batch",
    "Blob",
    "Branch",
    "ClassStatistics",
    "CosineHead",
    "Dataset",
    "DistillingPlugin",
    "Encoding",
    "Head",
    "KeyedPlugin",
    "Learner",
    "LeftOut",
    "LinearHead",
    "Log",
    "MaskingPlugin",
    "NearestMeanPlugin",
    "Output",
    "Part",
    "Passes",
    "Phase",
    "Plugin",
    "Prompted",
    "ResNet",
    "Residual",
    "Sampler",
    "Samples",
    "Schedule",
    "Seeds",
    "Split",
    "Step",
    "Stream",
    "Task",
    "UserError",
    "add_adapters",
    "add_lora",
    "balanced_finetuning",
    "class_sums",
    "conv_bn",
    "cosine_distance",
    "cosine_matrix",
    "cycle",
    "flat_weights",
    "hookimpl",
    "importance_phase",
    "imprint_means",
    "is_adapted",
    "left_out_cosines",
    "masked_mean",
    "memory_batches",
    "new_class_features",
    "own_features",
    "prompted_in",
    "replay_in_halves",
    "soft_distillation",
    "stage_ends",
    "sums_without",
    "train_head",
    "twin_of",
    "upload",
    "vit_of",
    "with_columns",
]
