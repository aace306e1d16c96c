"""Parquet shards as Hugging Face lays them out."""

import copy
import itertools
import json
import re
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clt.data.dataset import DOMAIN, Blob, Dataset, ImageRef, Span, Split, class_name
from clt.data.split_names import TRAIN, choose_splits, split_of, splits_of_rows
from clt.errors import UserError, unknown

USUAL_LABEL_COLUMNS = ("label", "fine_label", "labels", "class")
IN_MEMORY_BYTES = 512 * 2**20
ROWS_PER_READ = 256
SHARD_NUMBER = re.compile(r"[-_.]?\d+(-of-\d+(-[0-9a-f]+)?)?$")
TEXT_TYPES = (pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string()))


def open_parquet(root: Path, label: str | None) -> Dataset | None:
    # Shards lie in the root, in data/, or in CONFIG/SPLIT/; the shallowest level with any is taken.
    levels = (sorted(root.glob(f"{'[!.]*/' * depth}[!.]*.parquet")) for depth in range(3))
    files = [root] if root.is_file() and root.suffix == ".parquet" else next(filter(None, levels), None)
    if files is None:
        return None
    by_name: dict[str, list[Path]] = {}
    for file in files:
        names = (SHARD_NUMBER.sub("", file.stem), *reversed(file.relative_to(root).parts[:-1]))
        by_name.setdefault(next(filter(split_of, names), names[0]) if root.is_dir() else "", []).append(file)
    train_name, tests = choose_splits(by_name, root)
    if not (train_name or tests):
        by_name, train_name = {TRAIN: files}, TRAIN
    first_files = by_name[train_name or tests[0]]
    if len(folders := sorted({str(file.parent) for file in first_files})) > 1:
        raise UserError(f"{root} holds several data sets. Point data.root at one of: {', '.join(folders)}.")
    first = _Shards(first_files, label)
    if not tests and (column := first.splits()):
        train_name, tests = choose_splits(set(column), root)
        parts = {name: first.keeping([each == name for each in column]) for name in set(column)}
        unused = {name: part.rows(labelled=True) for name, part in parts.items()}
    else:
        parts = {name: _Shards(by_name[name], first.label) for name in tests} | {
            train_name or tests[0]: first
        }
        unused = {name: list(map(str, shards)) for name, shards in by_name.items()}
    tested_on = next((name for name in tests if parts[name].classes()), "")
    used = {name: parts[name] for name in (train_name, tested_on) if name}
    classes = list(dict.fromkeys(name for part in used.values() for name in part.classes()))
    left_out = {
        f"part(s) of the unused split {name}": each for name, each in unused.items() if name not in used
    }
    left_out["row(s) with no label"] = [row for part in used.values() for row in part.rows(labelled=False)]
    return Dataset(
        f"parquet, labels from '{first.label}'",
        classes,
        used[train_name].split(classes) if train_name else Split.of({}, classes),
        used[tested_on].split(classes) if tested_on else None,
        tested_on,
        left_out,
    )


class _Shards:
    def __init__(self, files: list[Path], label: str | None) -> None:
        self.files = files
        schema = _open(files[0]).schema_arrow
        metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        self.image = next((column.name for column in schema if _holds_images(column.type)), None)
        if self.image is None:
            raise UserError(f"{files[0]} has no column of images; its columns are {', '.join(schema.names)}.")
        others = [name for name in schema.names if name != self.image]
        usual = (name for name in USUAL_LABEL_COLUMNS if name in others)
        self.label = label or next(usual, others[0] if len(others) == 1 else "label")
        if self.label not in others:
            raise UserError(f"{files[0]}: {unknown('label column', self.label, others)} Set data.label.")
        self.features = metadata.get("info", {}).get("features", {})
        self.names = self.features.get(self.label, {}).get("names")
        self.has_domains = DOMAIN in others
        if pa.types.is_nested(schema.field(self.label).type):
            raise UserError(
                f"{files[0]}: '{self.label}' holds lists. Set data.label to a column of single labels."
            )
        self.texts = [name for name in others if name != self.label and schema.field(name).type in TEXT_TYPES]
        # NaN is the only value that differs from itself.
        self.values: list[Any] = [
            None if each in (None, -1, "") or each != each else each for each in self._column(self.label)
        ]
        self.kept = [True] * len(self.values)

    def keeping(self, mask: list[bool]) -> "_Shards":
        (part := copy.copy(self)).kept = mask
        return part

    def splits(self) -> list[str] | None:
        columns = {name: [each or "" for each in self._column(name)] for name in self.texts}
        return splits_of_rows(columns, self.files[0])

    def rows(self, labelled: bool) -> list[str]:
        values = enumerate(self.values)
        return [f"row {row}" for row, each in values if self.kept[row] and (each is not None) == labelled]

    def classes(self) -> list[str]:
        names: dict[str, Any] = {}
        for value in sorted(set(itertools.compress(self.values, self.kept)) - {None}):
            if (first := names.setdefault(self._name(value), value)) != value and self.names:
                raise UserError(
                    f"{self.files[0]}: the labels {first} and {value} are both named '{self._name(value)}'."
                )
        return list(names)

    def split(self, classes: list[str]) -> Split:
        index = {name: label for label, name in enumerate(classes)}
        rows = zip(self.values, self.kept, strict=True)
        labels = [index[self._name(value)] if kept and value is not None else -1 for value, kept in rows]
        domains = self._domains if self.has_domains else None
        return Split(np.array(labels, dtype=np.int64), self._read, self._blobs, domains)

    def _domains(self) -> list[str]:
        names = dict(enumerate(self.features.get(DOMAIN, {}).get("names") or ()))
        return [str(names.get(value, value)) for value in self._column(DOMAIN)]

    def _column(self, name: str) -> list[Any]:
        return [value for file in self.files for value in _open(file).read([name])[0].to_pylist()]

    def _name(self, value: Any) -> str:
        value = int(value) if isinstance(value, float) and value.is_integer() else value  # as beside a NaN
        if self.names and value not in range(len(self.names)):
            raise UserError(f"{self.files[0]}: the label {value} is not among its {len(self.names)} classes.")
        return class_name(self.names[value] if self.names else str(value))

    def _read(self, rows: np.ndarray) -> list[ImageRef]:
        if sum(file.stat().st_size for file in self.files) <= IN_MEMORY_BYTES:
            return list(self._blobs(rows))
        # Parquet has no cheap access to one row, so large data is copied out once and streamed from there.
        spans: list[ImageRef] = []
        for blob in self._blobs(rows):
            if isinstance(blob, str):
                spans.append(blob)
                continue
            spans.append(Span(self._spill.name, self._spill.tell(), len(blob.content)))
            self._spill.write(blob.content)
        self._spill.flush()
        return spans

    @cached_property
    def _spill(self) -> IO[bytes]:
        # Windows cannot open a second time a file that is deleted on closing.
        return tempfile.NamedTemporaryFile(prefix="clt-images-", delete_on_close=False)

    def _blobs(self, rows: np.ndarray) -> Iterator[Blob | str]:
        start = 0
        for file in self.files:
            first = start
            for batch in _open(file).iter_batches(ROWS_PER_READ, columns=[self.image], use_threads=False):
                wanted = rows[slice(*np.searchsorted(rows, [start, start + len(batch)]))]
                for row in wanted.tolist():
                    cell = batch[0][row - start].as_py()
                    content, path = (
                        (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
                    )
                    name = f"row {row - first} of {file}"
                    yield str(file.parent / path) if path and not content else Blob(name, content or b"")
                start += len(batch)


def _open(file: Path) -> Any:
    try:
        return pq.ParquetFile(file)
    except pa.ArrowInvalid as error:
        raise UserError(f"{file} is not a whole parquet file; download it again. ({error})") from None


def _holds_images(column: Any) -> bool:
    if pa.types.is_struct(column):
        return column.get_field_index("bytes") >= 0
    return pa.types.is_binary(column) or pa.types.is_large_binary(column)
