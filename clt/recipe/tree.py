"""Nested settings, in which a dotted key means the same as nesting."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Tree = dict[str, Any]
Keys = tuple[str, ...]


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Tree:
    """Lays `changes` over `base`. Mappings merge; any other value replaces."""
    merged = dict(base)
    for dotted, value in changes.items():
        key, _, rest = dotted.partition(".")
        if rest:
            value = {rest: value}
        if isinstance(value, Mapping):
            below = merged.get(key)
            value = merge(below if isinstance(below, Mapping) else {}, value)
        merged[key] = value
    return merged


def leaves(tree: Mapping[str, Any], above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, (*above, key))
        else:
            yield (*above, key), value


def flattened(tree: Mapping[str, Any]) -> Tree:
    return {".".join(keys): value for keys, value in leaves(tree)}


def differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """The dotted keys whose values differ."""
    left, right = flattened(first), flattened(second)
    return [key for key in left | right if left.get(key) != right.get(key)]


def is_under(key: str, sections: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)
