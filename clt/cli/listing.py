"""`clt recipes`."""

from clt.recipe.reader import read_document
from clt.recipe.shipped import shipped_recipes
from clt.report.tables import print_table


def list_recipes() -> None:
    trees = {name: read_document(path.read_bytes(), name).tree for name, path in shipped_recipes().items()}
    print_table(["Recipe", "Description"], [[name, tree["description"]] for name, tree in trees.items()])
