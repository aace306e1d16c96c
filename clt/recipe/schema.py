"""Every key of a recipe, with its default."""

import json
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from clt.recipe.registry import Registry
from clt.recipe.tree import merge

SMALL_IMAGE = 64
"""Up to this size images get CIFAR's transforms, and above it ImageNet's."""

Augmenter = Annotated[str, AfterValidator(Registry("augmenter").checked)]
# The reader types a scalar only when JSON spells it the same way, so this gives back what was typed.
Text = Annotated[str, BeforeValidator(lambda v: v if isinstance(v, str | list | dict) else json.dumps(v))]
DataSetName = Literal[
    "cifar10",
    "cifar100",
    "tiny_imagenet",
    "imagenet_r",
    "cub200",
    "cars",
    "food101",
    "flowers",
    "pets",
    "domainnet",
    "pacs",
]


class Settings(BaseModel):
    """Immutable, validated settings. A docstring under a field describes it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_no_number(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[info.field_name or ""].annotation
        takes_it = {bool, Any} & {kind, *get_args(kind)}
        return json.dumps(value) if isinstance(value, bool) and not takes_it else value


class Data(Settings):
    root: Text | None = None
    label: Text | None = None
    classes_from: Literal["top", "leaf"] | None = None
    download: DataSetName | None = None
    obtain: str = ""
    validation: float = Field(default=0, ge=0, lt=1)
    calibration: float | None = Field(default=None, ge=0, le=0.5)
    skip_unreadable: bool = False
    image_size: int | None = Field(default=None, ge=8, le=2048)
    centre_crop: float | None = Field(default=None, gt=0, le=1)
    crop_mode: Literal["center", "squash", "border", "resize_first"] | None = None
    interpolation: Literal["bilinear", "bicubic"] | None = None
    white_level: PositiveInt | None = None
    mean: tuple[float, float, float] | None = None
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    augment: list[Augmenter] = ["crop", "flip"]
    workers: NonNegativeInt | None = None
    resident_mb: NonNegativeInt = 2048


PREPROCESSING = {"image_size", "centre_crop", "crop_mode", "interpolation", "mean", "std"}
"""The keys of `data` that are left to the backbone if the recipe does not set them."""


class Scenario(Settings):
    order: Annotated[int, Field(ge=0, lt=2**32)] | list[Text] = 1993
    classes: PositiveInt | None = None
    first: PositiveInt | None = None
    increment: PositiveInt | Annotated[list[PositiveInt], Field(min_length=1)] = 10
    domains: Annotated[list[Text], Field(min_length=1)] | None = None
    shots: PositiveInt | None = None
    imbalance: float | None = Field(default=None, ge=1)
    imbalance_order: Literal["largest_first", "shuffled"] = "largest_first"
    online: bool = False
    updates: PositiveInt = 1
    evaluations: PositiveInt = 4

    @model_validator(mode="after")
    def _has_no_idle_keys(self) -> Self:
        if self.domains and len(set(self.domains)) < len(self.domains):
            raise ValueError("domains names a domain twice; keep one")
        if self.updates > 1 and not self.online:
            raise ValueError("updates is for an online stream; set online to true, or use train.epochs")
        return self


class Model(Settings):
    backbone: str = "resnet32"
    pretrained: bool = False
    weights: Text | None = None
    architecture: str | None = Field(default=None, pattern=r"^\w+$")
    options: dict[str, Any] = {}


class Schedule(Settings):
    """The settings of one optimisation."""

    epochs: int = Field(default=30, ge=0, le=1_000_000)
    batch_size: int = Field(default=128, ge=2)
    optimizer: Annotated[str, AfterValidator(Registry("optimizer").checked)] = "sgd"
    lr: PositiveFloat = 0.1
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 5e-4
    decay_vectors: bool = True
    schedule: Annotated[str, AfterValidator(Registry("schedule").checked)] = "step"
    milestones: list[float] = [0.5, 0.75]
    gamma: PositiveFloat = 0.1
    warmup: float = Field(default=0, ge=0, lt=1)
    clip_norm: PositiveFloat | None = None
    label_smoothing: float = Field(default=0, ge=0, lt=1)
    alternate_flips: bool = False

    @field_validator("milestones")
    @classmethod
    def _are_fractions(cls, milestones: list[float]) -> list[float]:
        if not all(0 < milestone < 1 for milestone in milestones):
            raise ValueError("milestones are fractions of `epochs`: for 80 and 120 of 160, write [0.5, 0.75]")
        return milestones

    def with_changes(self, **changes: Any) -> "Schedule":
        return Schedule(**{**self.model_dump(include=set(Schedule.model_fields)), **changes})


class Train(Schedule):
    first_task: Schedule

    @model_validator(mode="before")
    @classmethod
    def _first_task_inherits(cls, train: Any) -> Any:
        if not isinstance(train, dict) or not isinstance(changes := train.get("first_task") or {}, dict):
            return train
        inherited = {key: value for key, value in train.items() if key in Schedule.model_fields}
        return {**train, "first_task": inherited | changes}

    def for_task(self, index: int) -> Schedule:
        return self.with_changes() if index else self.first_task


class Memory(Settings):
    per_class: NonNegativeInt | None = None
    total: PositiveInt | None = None

    @model_validator(mode="before")
    @classmethod
    def _twenty_by_default(cls, memory: Any) -> Any:
        if isinstance(memory, dict) and memory.get("per_class") is None and memory.get("total") is None:
            return {**memory, "per_class": 20}
        return memory

    @model_validator(mode="after")
    def _has_one_budget(self) -> Self:
        if self.per_class is not None and self.total is not None:
            raise ValueError("per_class and total are both given; keep one")
        return self

    def quota(self, classes: int) -> int:
        """Exemplars kept of each class once `classes` classes have been learned."""
        return self.total // classes if self.total else self.per_class or 0


class Checkpoint(Settings):
    every_seconds: NonNegativeFloat = 60


class Published(Settings):
    average_incremental_accuracy: float
    source: str


class Recipe(Settings):
    description: str = ""
    published: Published | None = None
    seed: NonNegativeInt = 0
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    deterministic: bool = False
    compile: Literal["auto"] | bool = "auto"
    micro_batch: int | None = Field(default=None, ge=2)
    data: Data = Data()
    scenario: Scenario = Scenario()
    model: Model = Model()
    train: Train = Train.model_validate({})
    memory: Memory = Memory()
    checkpoint: Checkpoint = Checkpoint()
    plugins: dict[str, dict[str, Any]] = {}

    def with_changes(self, changes: dict[str, Any]) -> "Recipe":
        """Keys may be dotted."""
        return Recipe(**merge(self.model_dump(), changes))
