"""Lists that any installed package can add to, by an entry point. clt's own entries come the same way."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from clt.errors import UserError, unknown


def installed(*groups: str) -> dict[str, EntryPoint]:
    """Nothing is imported until it is loaded, so a broken package harms only the recipes that name it."""
    entries = [entry for entry in entry_points() if entry.group in groups]
    # Loaded last, a built-in keeps its name whatever else is installed.
    is_ours = {each: bool(each and each.name == "clt") for each in {entry.dist for entry in entries}}
    entries.sort(key=lambda entry: (entry.name, is_ours[entry.dist]))
    return {entry.name: entry for entry in entries}


def load(kind: str, entry: EntryPoint) -> object:
    try:
        return entry.load()
    except Exception as error:
        raise UserError(f"The {kind} '{entry.name}' ({entry.value}) failed to import: {error!r}") from None


_installed_once = cache(installed)


@dataclass(frozen=True, eq=False)
class Registry[T](Mapping[str, T]):
    """The optimizers, the schedules or the augmenters, by name."""

    kind: str

    @property
    def entries(self) -> dict[str, EntryPoint]:
        return _installed_once(f"clt.{self.kind}s")

    def __getitem__(self, name: str) -> T:
        return _loaded(self.kind, self.entries[name])  # type: ignore[return-value]

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def checked(self, name: str) -> str:
        """A validator for a recipe's key, which imports nothing."""
        if name not in self.entries:
            raise ValueError(unknown(self.kind, name, self.entries).removesuffix("."))
        return name


_loaded = cache(load)
