"""What a task folder says about itself."""

from typing import Annotated, Any

from pydantic import Field

from clt.recipe.schema import Settings

FORMAT = 1

Name = Annotated[str, Field(pattern=r"^\w+$")]
"""Names become file names, so none may lead out of the folder."""


class Manifest(Settings):
    format: int = FORMAT
    task: int
    classes: list[str]
    """Names, in the order of the head's rows."""
    new_classes: int
    images: dict[str, list[int]]
    """For each split, how many images each class has."""
    preprocessing: dict[str, Any]
    branches: dict[Name, list[Name]]
    """Each branch's backbones."""
    seeds: Name
    answers: Name
    exemplars_per_class: int
    hardware: str
    versions: dict[str, str]
    sha256: dict[str, str] = {}
