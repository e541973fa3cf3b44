"""Why a method stopped."""

from enum import Enum


class Status(Enum):
    """Why a method stopped. Each `message` says what that means, and what to do next."""

    NOTHING_FOUND = (
        "No row stands out, so none was removed. Bad rows that resemble good ones would not show: "
        "to bound their effect, pass sigma, or contamination with method='que'."
    )
    FILTERED = (
        "Some rows or cells were removed, and no others stand out. Check that they are errors."
    )
    GROUP_KEPT = (
        "A separate group of rows exceeds the budget, so it stays in. "
        "Raise contamination to remove it, or average the two groups apart."
    )
    TOO_FEW_ROWS = "With under three rows, none can be called an outlier. Collect more rows."

    @property
    def message(self) -> str:
        """What the status means, and what to do next."""
        return self.value

    def __repr__(self) -> str:
        return str(self)
