"""Backbones by name. timm is slow to import, so only the names that need it do so."""

from collections.abc import Callable
from typing import Any

from clt.errors import UserError
from clt.models.backbone import Backbone
from clt.models.fast import FastTrunk
from clt.models.resnet import cifar_resnet
from clt.recipe.schema import PREPROCESSING, SMALL_IMAGE, Data, Model
from clt.runtime.imports import import_timm

USUAL_SIZE = 224
CIFAR_COLOURS = {"mean": (0.5071, 0.4866, 0.4409), "std": (0.2009, 0.1984, 0.2023)}
IMAGENET_COLOURS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def _vit(image_size: int, depth: int, small_patch: int) -> Backbone:
    from clt.models.from_timm import conv_stem_vit

    return conv_stem_vit(image_size, depth, small_patch)


# name: (usual image size, builder)
BUILT_IN: dict[str, tuple[int, Callable[[int], Backbone]]] = {
    "resnet8": (32, lambda _: cifar_resnet((16, 32, 64), 1)),
    "resnet32": (32, lambda _: cifar_resnet((16, 32, 64), 5)),
    "resnet26_wide": (32, lambda _: cifar_resnet((32, 64, 128), 4)),
    "resnet18_cifar": (32, lambda _: cifar_resnet((64, 128, 256, 512), 2)),
    "resnet18_slim": (32, lambda _: cifar_resnet((20, 40, 80, 160), 2)),
    "fast_trunk_slim": (32, lambda _: FastTrunk((32, 128, 128))),
    "fast_trunk": (32, lambda _: FastTrunk((64, 256, 256))),
    "fast_trunk_wide": (32, lambda _: FastTrunk((128, 384, 512))),
    # The stem takes the place of one of ViT-tiny's twelve blocks.
    "vit_tiny_convstem": (224, lambda size: _vit(size, depth=11, small_patch=4)),
    "vit_mini_convstem": (32, lambda size: _vit(size, depth=4, small_patch=8)),
}


Provider = Callable[[str, int], Backbone | None]
"""Builds a backbone from its name and the image size, if it knows the name."""


def with_backbone_defaults(data: Data, model: Model, first_choice: Provider) -> tuple[Data, Model]:
    """Fills in the preprocessing and the architecture that the recipe leaves to the backbone."""
    is_unresolved = ":" in model.backbone and not model.architecture
    if all(getattr(data, key) for key in PREPROCESSING) and not is_unresolved:
        return data, model
    size = data.image_size or BUILT_IN.get(model.backbone, (USUAL_SIZE,))[0]
    defaults: dict[str, Any] = {"centre_crop": 224 / 256, "crop_mode": "center", "interpolation": "bilinear"}
    if model.backbone in BUILT_IN or first_choice(model.backbone, size):
        defaults |= {"image_size": size, **(CIFAR_COLOURS if size <= SMALL_IMAGE else IMAGENET_COLOURS)}
    else:
        _prepare_timm(model)
        from clt.models.timm_catalog import resolved

        model, config = resolved(model, list(BUILT_IN))
        defaults |= {"image_size": config["input_size"][-1], "mean": config["mean"], "std": config["std"]}
        if model.pretrained:
            defaults |= {
                "centre_crop": min(1, config["crop_pct"]),
                "crop_mode": config["crop_mode"],
                "interpolation": config["interpolation"],
            }
    if (data.image_size or defaults["image_size"]) <= SMALL_IMAGE:
        defaults["centre_crop"] = 1
    return Data(**(defaults | data.model_dump(exclude_none=True))), model


def build_backbone(model: Model, image_size: int, download: bool) -> Backbone:
    """Pretrained weights are fetched only with `download`; a checkpoint would replace them anyway."""
    if model.backbone in BUILT_IN:
        if model.pretrained:
            raise UserError(
                f"{model.backbone} has no pretrained weights; name a timm model, such as resnet18."
            )
        return BUILT_IN[model.backbone][1](image_size)
    _prepare_timm(model)
    from clt.models.from_timm import as_backbone
    from clt.models.timm_catalog import create

    backbone = as_backbone(create(model, list(BUILT_IN), image_size, download and model.pretrained))
    backbone.pretrained = model.pretrained
    return backbone


def usual_size(model: Model) -> int:
    """The side of the images that the backbone was designed for."""
    if model.backbone in BUILT_IN:
        return BUILT_IN[model.backbone][0]
    _prepare_timm(model)
    from clt.models.timm_catalog import registered

    return registered(model.architecture or model.backbone, list(BUILT_IN))[1]["input_size"][-1]


def _prepare_timm(model: Model) -> None:
    if not model.options:  # an option may ask for one of the parts that the quick import leaves out
        import_timm()
