"""Reading and writing the files that people really have."""

import gzip
import sys
import zlib
from pathlib import Path
from typing import Literal

from stablemean._data.files import PARQUET_SUFFIXES
from stablemean._errors import InputError
from stablemean._files import binary, delimited, workbook
from stablemean._files.interpret import interpret
from stablemean._files.table import Grid, Request, Table

__all__ = ["Request", "Table", "read_table"]

ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

Format = Literal["text", "workbook", "parquet", "npy", "npz"]


def read_table(path: Path, request: Request) -> Table:
    """Read a file, a folder of Parquet files, or standard input for "-"."""
    is_piped = str(path) == "-"
    if not (is_piped or path.exists()):
        raise FileNotFoundError(f"There is no file {path}.")
    form = "text" if is_piped else _format_of(path)
    if request.sheet is not None and form != "workbook":
        raise InputError(f"--sheet needs a workbook, and {path.name} is none.")
    if form == "workbook":
        return interpret(workbook.read(path, request), request)
    if form != "text":
        readers = {"parquet": binary.read_parquet, "npy": binary.read_npy, "npz": binary.read_npz}
        return readers[form](path, request)
    if is_piped:
        return interpret(_split_text(sys.stdin.buffer.read(), "standard input", request), request)
    delimited.check_size(path.stat().st_size, path.name)
    return interpret(_split_text(path.read_bytes(), path.name, request), request)


def _format_of(path: Path) -> Format:
    """Tell a file's format by how it begins, as many a ".xls" is text or a newer workbook."""
    if not path.is_file():  # A pipe cannot be looked into and then read again.
        return "parquet" if path.is_dir() else "text"
    with path.open("rb") as file:
        start, suffix = file.read(4), path.suffix.lower()
    if not start:
        raise InputError(f"{path.name} is empty.")
    if suffix == ".npz":
        return "npz"
    if start in (ZIP, OLD_EXCEL):
        return "workbook"
    if start == b"PAR1" or suffix in PARQUET_SUFFIXES:
        return "parquet"
    return "npy" if start == b"\x93NUM" or suffix == ".npy" else "text"


def _split_text(data: bytes, name: str, request: Request) -> Grid:
    """Split text into cells, after which its bytes are no longer held."""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (EOFError, OSError, zlib.error):
            raise InputError(f"{name} is a truncated or damaged gzip file.") from None
    return delimited.read(data, name, request)
