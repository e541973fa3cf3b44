"""Reading and writing the files that people really have."""

import gzip
import sys
import zlib
from pathlib import Path

from stablemean._data.files import PARQUET_SUFFIXES
from stablemean._files import binary, delimited, workbook
from stablemean._files.interpret import interpret
from stablemean._files.table import Grid, Request, Table

__all__ = ["Request", "Table", "read_table"]

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


def read_table(path: Path, request: Request) -> Table:
    """Read a file by its suffix, or standard input for "-". Anything unknown is delimited text."""
    suffix = path.suffix.lower()
    if request.sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise ValueError(f"--sheet needs a workbook, and {path.name} is none.")
    if str(path) == "-":
        return interpret(_split_text(sys.stdin.buffer.read(), "standard input", request), request)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, not a file.")
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.is_file() and not path.stat().st_size:
        raise ValueError(f"{path.name} is empty.")
    if suffix in WORKBOOK_SUFFIXES:
        return interpret(workbook.read(path, request), request)
    if suffix in PARQUET_SUFFIXES:
        return binary.read_parquet(path, request)
    if suffix in (".npy", ".npz"):
        return (binary.read_npy if suffix == ".npy" else binary.read_npz)(path, request)
    delimited.check_size(path.stat().st_size, path.name)
    return interpret(_split_text(path.read_bytes(), path.name, request), request)


def _split_text(data: bytes, name: str, request: Request) -> Grid:
    """Split text into cells, after which its bytes are no longer held."""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (EOFError, OSError, zlib.error):
            raise ValueError(f"{name} is a truncated or damaged gzip file.") from None
    return delimited.read(data, name, request)
