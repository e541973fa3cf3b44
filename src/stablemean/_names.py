"""Names for columns that have none, or share one."""

from collections.abc import Sequence


def distinct(names: Sequence[str]) -> list[str]:
    """Name the blank columns by position, and number the repeats of a name."""
    result: dict[str, None] = {}
    for j, name in enumerate(names):
        name = new = name or f"unnamed {j + 1}"
        repeat = 1
        while new in result:
            new = f"{name} ({(repeat := repeat + 1)})"
        result[new] = None
    return list(result)
