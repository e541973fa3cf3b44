"""A Parquet file, or a folder of them, as one table that is read a batch at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from stablemean._backends import arrow
from stablemean._errors import InputError
from stablemean._names import distinct

BUFFER_BYTES = 2**16  # For each column. Without a buffer, a whole row group is read at once.
NO_KEY = "__HIVE_DEFAULT_PARTITION__"
WHOLE_ROWS = 2**20


class ParquetFiles:
    """The parts lie end to end. A folder named `key=value` adds a column of text to those in it."""

    def __init__(self, path: Path) -> None:
        self._keys = {part: _partition_keys(part, path) for part in _parts(path)}
        self._stored, schemas, self.rows = dict[Path, list[str]](), [], 0
        for part, keys in self._keys.items():
            with _opened(part) as file:
                own, groups = file.schema_arrow, range(file.num_row_groups)
                # Some writers get the footer's own count wrong.
                self.rows += sum(file.metadata.row_group(group).num_rows for group in groups)
            self._stored[part] = names = distinct(own.names)
            fields = list(zip(names, map(arrow.plain_type, own.types), strict=True))
            fields += [(key, pa.string()) for key in keys if key not in names]
            schemas.append(pa.schema(fields, own.metadata))
        try:
            self.schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"The files in {path.name} disagree on a column: {error}.") from None
        self.names: list[str] = self.schema.names
        self.partition_keys = {key for keys in self._keys.values() for key in keys}

    def batches(self, columns: Sequence[str] | None, size: int) -> Iterator[Any]:
        """Yield tables of these columns, with up to `size` rows each."""
        names = self.names if columns is None else columns
        schema = pa.schema(map(self.schema.field, names), self.schema.metadata)
        for part, stored in self._stored.items():
            with _opened(part) as file:
                # A name that is repeated, or that might mean a nested field, cannot be asked for.
                is_plain = stored == file.schema_arrow.names and "." not in "".join(names)
                wanted = sorted(set(names) & set(stored)) if is_plain else None
                for group in range(file.num_row_groups):  # One reader for all would hold each.
                    for batch in file.iter_batches(size, row_groups=[group], columns=wanted):
                        own = batch if is_plain else batch.rename_columns(stored)
                        yield _conformed(own, schema, self._keys[part])

    def read(self, columns: Sequence[str] | None = None) -> Any:
        """Return these columns whole."""
        tables = list(self.batches(columns, WHOLE_ROWS))
        return (
            pa.concat_tables(tables)
            if tables
            else self.schema.empty_table().select(columns or self.names)
        )


def _parts(path: Path) -> list[Path]:
    """List a folder's data files in the order of their numbers, without its writer's own notes."""
    if not path.is_dir():
        return [path]
    parts = [own for own in path.rglob("*") if own.is_file() and _is_data(own.relative_to(path))]
    if not any(map(is_parquet, parts)):
        raise InputError(f"{path} is a folder, and holds no Parquet files.")
    return sorted(parts, key=lambda own: re.sub(r"\d+", lambda n: n[0].zfill(20), str(own)))


def _is_data(part: Path) -> bool:
    return not any(name.startswith(("_", ".")) and "=" not in name for name in part.parts)


def is_parquet(path: Path) -> bool:
    """Say whether a file begins as Parquet files do."""
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _partition_keys(part: Path, folder: Path) -> dict[str, str | None]:
    pairs = (name.split("=", 1) for name in part.relative_to(folder).parts[:-1] if "=" in name)
    return {unquote(key): None if value == NO_KEY else unquote(value) for key, value in pairs}


@contextmanager
def _opened(part: Path) -> Iterator[Any]:
    options = {"buffer_size": BUFFER_BYTES, "pre_buffer": False, "page_checksum_verification": True}
    try:
        with pq.ParquetFile(part, **options) as file:
            yield file
    except (MemoryError, PermissionError):
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{part.name} is not a whole Parquet file ({error}).") from None


def _conformed(batch: Any, schema: Any, keys: dict[str, str | None]) -> Any:
    """Give a batch these columns: its own, its folders' keys, and nulls for those that it lacks."""
    stored = dict(zip(batch.schema.names, batch.columns, strict=True))

    def column(name: str, kind: Any) -> Any:
        own = stored[name] if name in stored else pa.repeat(keys.get(name), len(batch))
        return own if own.type == kind else own.cast(kind, safe=False)

    return pa.table(list(map(column, schema.names, schema.types)), schema=schema)
