"""Finds the splits and the classes among nested folders."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from clt.data.dataset import class_name
from clt.data.listing import Listing, Parts
from clt.data.split_names import (
    SPLITS,
    TEST,
    TRAIN,
    TRAIN_AND_VAL,
    VAL,
    Splits,
    choose_splits,
    qualifier,
    split_of,
)
from clt.errors import UserError, some

Folders = dict[Parts, list[str]]
CONTAINERS = ("images", "image", "imgs", "img", "jpg", "jpegimages", "unknown", "unlabeled", "unlabelled")
"""Names that say what a folder holds, and not of which class."""


@dataclass(frozen=True)
class SplitFolders:
    splits: Splits
    folders: Mapping[str, Folders]
    """By the split's name, which is taken out of their paths, as are the wrappers around it."""
    depth: int
    paths: set[Parts]

    def split_of(self, parts: Parts) -> str | None:
        return parts[self.depth] if parts[: self.depth + 1] in self.paths else None


def find_split_folders(listing: Listing, known: Collection[str]) -> SplitFolders | None:
    for depth in range(max(map(len, listing.images), default=0)):
        deep = {parts: images for parts, images in listing.images.items() if len(parts) > depth}
        # Beside the folder that holds the splits there may be others, such as a README's pictures.
        holders = {parts[:depth] for parts in deep if SPLITS.get(parts[depth].lower()) == TRAIN}
        holders &= {parts[:depth] for parts in deep if SPLITS.get(parts[depth].lower()) in (TEST, VAL)}
        deep = {parts: images for parts, images in deep.items() if parts[:depth] in holders} or deep
        names = {parts[depth] for parts in deep}
        wrappers = len(shared_folders(parts[:depth] for parts in deep))
        if wrappers < depth and not all(map(split_of, names)):
            continue
        if _are_splits(names, deep, depth, listing.root, known):
            splits = choose_splits(names, listing.root)
            folders: dict[str, Folders] = {name: {} for name in names if split_of(name)}
            for parts, images in deep.items():
                folders.get(parts[depth], {})[(*parts[wrappers:depth], *parts[depth + 1 :])] = images
            return SplitFolders(
                splits, folders, depth, {parts[: depth + 1] for parts in deep if parts[depth] in folders}
            )
    return None


def _are_splits(names: set[str], folders: Folders, depth: int, root: Path, known: Collection[str]) -> bool:
    """A class may be called `train`, or `bullet_train`."""
    trains = [name for name in names if split_of(name) in (TRAIN, TRAIN_AND_VAL)]
    tests = [name for name in names if split_of(name) and name not in trains]
    if {qualifier(name) for name in trains} & {qualifier(name) for name in tests}:
        return True
    plain = {name for name in (*trains, *tests) if not qualifier(name) and class_name(name) not in known}
    if plain == names:
        return True
    holding = {parts[depth] for parts in folders if parts[depth] in plain and parts[depth + 1 :]}
    if holding and (others := sorted(name for name in names if not split_of(name))):
        raise UserError(
            f"{min(holding)}/ in {root} could be a split or a class, since {others[0]}/ lies beside it. "
            "Name the splits train/ and test/, or point at one of them, "
            "or take the subfolders out of the class."
        )
    return bool(holding)


def images_by_class(
    folders: Folders, root: Path, classes_from: str | None, known: Collection[str]
) -> dict[str, list[str]]:
    """One split's classes. Images that lie in no class's folder are not among them."""
    paths = [parts for parts in folders if parts]
    tops, leaves = ({class_name(parts[at]) for parts in paths} for at in (0, -1))
    if not paths:
        return {}
    is_wrapped = len(tops) == 1 and min(map(len, paths)) > 1 and not tops <= set(known)
    if classes_from and not (is_wrapped and any(class_name(parts[1]) in known for parts in paths)):
        level = 0 if classes_from == "top" else -1
    elif is_wrapped:
        inner = {parts[1:]: folders[parts] for parts in paths}
        found = images_by_class(inner, root, classes_from, known)
        # To a run that has classes, one new class with subfolders is as plausible as a wrapper.
        if known and found.keys().isdisjoint(known) and not is_container(min(tops)):
            raise _ambiguous(root, paths, tops, leaves)
        return found
    elif len({parts[1:] for parts in paths}) == 1 or (
        tops <= set(known) and leaves.isdisjoint(set(known) - tops)
    ):
        level = 0
    elif leaves <= set(known) and tops.isdisjoint(set(known) - leaves):
        level = -1
    else:
        raise _ambiguous(root, paths, tops, leaves)
    by_class: dict[str, list[str]] = {}
    for parts in paths:
        by_class.setdefault(class_name(parts[level]), []).extend(folders[parts])
    return {name: sorted(images) for name, images in by_class.items()}


def is_container(name: str) -> bool:
    return name.lower() in CONTAINERS


def _ambiguous(root: Path, paths: list[Parts], tops: set[str], leaves: set[str]) -> UserError:
    deepest, choose = "/".join(sorted(paths, key=len)[-1]), "add --set data.classes_from"
    return UserError(
        f"The folders in {root} are nested, as in {deepest}, so the classes are ambiguous.",
        f"For the {len(tops):,} at the top ({some(sorted(tops))}), {choose}=top.",
        f"For the {len(leaves):,} that hold the images ({some(sorted(leaves))}), {choose}=leaf.",
        "If those at the top are domains with the same classes, list them in scenario.domains.",
    )


def shared_folders(paths: Iterable[Parts]) -> Parts:
    """The folders that every path begins with."""
    levels = takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))
    return tuple(level[0] for level in levels)
