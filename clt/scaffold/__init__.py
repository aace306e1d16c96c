"""Writes a new plugin's package."""

import re
from pathlib import Path
from string import Template

from clt.errors import UserError

TEMPLATES = Path(__file__).with_name("templates")
FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "recipe.yaml": "recipe.yaml",
    "plugin.py": "src/clt_${name}/__init__.py",
    "test.py": "tests/test_${name}.py",
}


def write_package(given: str, taken: set[str]) -> Path:
    name = given.replace("-", "_")
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        raise UserError(
            f"A plugin's name has small letters, digits, and - or _ between words, unlike '{given}'."
        )
    if name in taken | {"plugins", "train"}:
        raise UserError(f"The name '{name}' is taken. Choose another.")
    folder = Path(f"clt-{given}")
    if folder.exists():
        raise UserError(f"{folder} exists already. Choose another name, or move it away.")
    words = {"name": name, "package": folder.name, "class": name.title().replace("_", "") + "Plugin"}
    for template, target in FILES.items():
        path = folder / Template(target).substitute(words)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            Template((TEMPLATES / f"{template}.in").read_text("utf-8")).substitute(words), "utf-8"
        )
    return folder
