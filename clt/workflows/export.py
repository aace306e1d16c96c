"""A run's predictor as one file: ONNX, or safetensors."""

import json
import logging
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn

from clt.errors import CltError, UserError
from clt.recipe.protocol import model_settings
from clt.store.files import check_replaceable, write_output
from clt.store.tensors import tensor_bytes
from clt.workflows.predictor import Predictor
from clt.workflows.stored import StoredRun, open_stored

MARKS = {".onnx": b"\n\x03clt\x12", ".safetensors": b'"clt":"'}
"""The metadata key `clt`, as each format spells it."""
LARGEST_FILE = 2**31 - 2**20
"""Protocol Buffers' limit, less room for the graph."""


def export(
    run: Path,
    file: Path,
    branch: str | None = None,
    task: int | None = None,
    plugin_files: Sequence[Path] = (),
) -> dict[str, Any]:
    """Returns the facts that the file holds beside its tensors."""
    kind = file.suffix.lower()
    if kind not in MARKS:
        raise UserError(f"An export's name should end in .onnx or .safetensors, unlike {file}.")
    if kind == ".onnx" and not (find_spec("onnx") and find_spec("onnxscript")):
        raise UserError("Exporting needs the `onnx` extra: pip install onnx onnxscript")
    check_replaceable(file, MARKS[kind])
    stored = open_stored(run, branch, task, "cpu", plugin_files=plugin_files)
    facts = _facts(predictor := Predictor(stored, torch.float32))
    content = _onnx(predictor, facts) if kind == ".onnx" else _safetensors(stored, predictor, facts)
    write_output(file, content, MARKS[kind])
    return facts


def _safetensors(stored: StoredRun, predictor: Predictor, facts: dict[str, Any]) -> bytes:
    """With the names of a run's model files, and without what only training needs."""
    classifier, recipe = stored.classifier(stored.task), stored.method.recipe.model_dump(mode="json")
    learner, familiarity = classifier.learner, predictor.model.familiarity
    modules: dict[str, nn.Module] = {
        "backbone": learner.networks
        if len(learner.backbones) > 1
        else learner.backbones[learner.answering[0]],
        "head": learner.head,
    }
    modules |= {"state": learner.state, "parts": learner.parts} if classifier.bypasses_head else {}
    modules |= {"known": familiarity} if familiarity else {}
    colours = {key: recipe["data"][key] for key in ("mean", "std")}
    facts["preprocessing"] |= colours | {"input": "upright sRGB from 0 to 1, less `mean`, over `std`"}
    facts |= {"temperature": predictor.model.temperature, "settings": model_settings(recipe)}
    return tensor_bytes(
        nn.ModuleDict(modules).state_dict(), {key: json.dumps(each) for key, each in facts.items()}
    )


def _onnx(predictor: Predictor, facts: dict[str, Any]) -> bytes:
    size = predictor.image_size
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about torch's own internals
        try:
            program = torch.onnx.export(
                predictor.model,
                (torch.zeros(2, 3, size, size),),
                input_names=["images"],
                output_names=["probabilities", *["known"] * bool(predictor.model.familiarity)],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise CltError(f"torch could not turn this model into ONNX: {error.__cause__ or error}") from None
    assert program
    if (
        sum(each.const_value.nbytes for each in program.model.graph.initializers.values() if each.const_value)
        > LARGEST_FILE
    ):
        raise UserError("This model is larger than 2 GB, the limit for one ONNX file.")
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this computer's paths
    for key, value in facts.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return model.SerializeToString()


def _facts(predictor: Predictor) -> dict[str, Any]:
    viewer = predictor.viewer
    preprocessing = {
        "image_size": viewer.size,
        "centre_crop": viewer.centre_crop,
        "crop_mode": viewer.crop_mode,
        "white_level": viewer.white_level,
        "interpolation": f"antialiased {viewer.interpolation} to reduce, bicubic to enlarge",
        "input": "N x 3 x H x W float32, upright sRGB from 0 to 255; the model normalises it",
    }
    return {
        "classes": predictor.classes,
        "preprocessing": preprocessing,
        "calibrated": predictor.is_calibrated,
        "clt": version("clt"),
    }
