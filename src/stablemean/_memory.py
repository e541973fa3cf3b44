"""Refuse a job that cannot fit, before it starts."""

SURELY_FITS = 2**30


def check_memory(needed: float, what: str, way_out: str = "Use fewer rows or columns.") -> None:
    """Raise MemoryError if this many bytes are more than the machine has."""
    if needed <= SURELY_FITS:
        return
    import psutil

    if needed > (total := psutil.virtual_memory().total):
        raise MemoryError(
            f"Holding {what} takes {needed / 1e9:,.0f} GB, and this machine has "
            f"{total / 1e9:,.0f} GB. {way_out}"
        )
