"""From any name that timm accepts to its architecture, its configuration and its weights."""

import inspect
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
from timm.models import _hub, resnet

from clt.errors import UserError
from clt.recipe.schema import Model
from clt.ui.console import say

Config = dict[str, Any]
SAFETENSORS = "model.safetensors"
WHEN_PRETRAINED = {"fbnetc_100": {"bn_eps": 1e-3}}
"""What timm sets only while it loads weights, and so would not set when a stored run is opened."""


def resolved(model: Model, built_in: list[str]) -> tuple[Model, Config]:
    """A `hf-hub:` or `local-dir:` model gains its architecture, so that a run needs its source no more."""
    source, place = _source(model.backbone)
    if not source:
        return model, registered(model.backbone, built_in)[1]
    say(f"Reading the configuration of {model.backbone}")
    load: Any = _hub.load_model_config_from_hf if source == "hf-hub" else _hub.load_model_config_from_path
    try:
        config, architecture, options = load(place)
    except Exception as error:  # the hub's clients raise many unrelated types
        raise UserError(
            f"timm could not read the configuration of '{model.backbone}'.", *str(error).splitlines()
        ) from None
    changes = {"architecture": architecture, "options": (options or {}) | model.options}
    if source == "local-dir" and model.pretrained and not model.weights:
        changes["weights"] = str(Path(place).resolve())
    return Model(**(model.model_dump() | changes)), timm.models.PretrainedCfg().to_dict() | config


def create(model: Model, built_in: list[str], image_size: int, download: bool) -> Any:
    name, config = registered(model.architecture or model.backbone, built_in)
    for key in model.options.keys() & inspect.signature(timm.create_model).parameters.keys():
        raise UserError(f"model.options are for the architecture, and '{key}' is not one of those.")
    options: dict[str, Any] = (
        WHEN_PRETRAINED.get(name.partition(".")[0], {}) if model.pretrained else {}
    ) | model.options
    if timm.models.model_entrypoint(name).__module__ == resnet.__name__:
        options.setdefault("zero_init_last", False)  # as in torchvision's ResNets, which the papers train
    options |= {"num_classes": 0} | ({"img_size": image_size} if config["fixed_input_size"] else {})
    if download:
        options["pretrained_cfg_overlay"] = {"file": str(_weights_file(model, config)), "custom_load": False}
    try:
        return timm.create_model(name, pretrained=download, **options)
    except Exception as error:
        raise UserError(f"timm could not build '{model.backbone}'.", *str(error).splitlines()) from None


def _source(name: str) -> tuple[str | None, str]:
    try:
        return timm.models.parse_model_name(name)
    except (AssertionError, ValueError):
        return None, name


def registered(name: str, built_in: list[str]) -> tuple[str, Config]:
    """The name's current form, and how that model wants its input."""
    if not timm.is_model(name):
        nearest = ", ".join(get_close_matches(name, built_in + timm.list_models())) or "none"
        raise UserError(
            f"Unknown backbone '{name}'. Valid choices: {', '.join(built_in)} or any timm model. "
            f"Nearest names: {nearest}."
        )
    old, _, tag = name.partition(".")
    if current := timm.models.get_deprecated_models().get(old):
        name = current if "." in current or not tag else f"{current}.{tag}"
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        tags = ", ".join(timm.list_pretrained(name.partition(".")[0] + ".*"))
        raise UserError(f"{error} Valid choices: {tags}.") from None
    return name, (config or timm.models.PretrainedCfg()).to_dict()


def _weights_file(model: Model, config: Config) -> Path:
    """Only safetensors are fetched. timm itself would fall back on a pickle, which can run code."""
    if model.weights:
        file = Path(model.weights, SAFETENSORS) if Path(model.weights).is_dir() else Path(model.weights)
        if not (file.is_file() and file.suffix == ".safetensors"):
            raise UserError(f"model.weights: there is no safetensors file {file}.")
        return file
    advice = f"point model.weights at a folder with its {SAFETENSORS}."
    source, place = _source(model.backbone)
    if not (repository := place if source == "hf-hub" else config.get("hf_hub_id")):
        raise UserError(f"timm has no safetensors weights for '{model.backbone}'. If you have some, {advice}")
    say(f"Taking the weights of {repository} from the Hugging Face Hub, or from its cache")
    try:
        return Path(_hub.download_from_hf(repository, SAFETENSORS))
    except Exception as error:  # the hub's clients raise many unrelated types
        lines = str(error).splitlines()
        raise UserError(
            f"Could not get the weights of '{model.backbone}'.", *lines, f"Check the connection, or {advice}"
        ) from None
