"""The recipes that come with clt."""

from pathlib import Path

from clt.recipe.reader import read_document

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folder inside the package; a checkout keeps it at the top level.
FOLDER = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"


def shipped_recipes() -> dict[str, Path]:
    """Runnable recipes by name. Those in subfolders are parents for `extends`."""
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}


def description(path: Path) -> str:
    """It is a shipped recipe's first line, and reading no more keeps the list quick."""
    return read_document(path.read_bytes().partition(b"\n")[0], str(path)).tree["description"]


def find_shipped(name: str) -> Path | None:
    """Accepts `quickstart`, `quickstart.yaml` and `recipes/quickstart.yaml` from any directory."""
    wanted = name.removeprefix("recipes/").removesuffix(".yaml") + ".yaml"
    return next((p for p in FOLDER.rglob("*.yaml") if p.relative_to(FOLDER).as_posix() == wanted), None)
