"""`python -m benchmarks.rivals NAME WORKERS RECIPE [KEY=VALUE ...]` prints the result as JSON."""

import json
import pkgutil
import sys

from clt.recipe.loading import load_recipe

RIVALS = {
    "plain": "plain:PlainLoop",
    "avalanche": "with_avalanche:AvalancheLoop",
    "avalanche-online": "with_avalanche:AvalancheOnline",
    "plain-bimeco": "papers:PlainBiMeCo",
    "plain-lst": "papers:PlainLongShortTerm",
}

if __name__ == "__main__":
    name, workers, recipe, *assignments = sys.argv[1:]
    rival = pkgutil.resolve_name(f"benchmarks.rivals.{RIVALS[name]}")
    print(json.dumps(rival(load_recipe(recipe, assignments).recipe, int(workers)).run()))
