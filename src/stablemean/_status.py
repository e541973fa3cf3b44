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
    BOUND_MET = (
        "The variance in every direction is now within what sigma allows. "
        "certificate() bounds the error."
    )
    BUDGET_SPENT = (
        "The method removed all the weight that contamination allows, whether or not the data is "
        "dirty. On skewed data that biases the mean: pass sigma to stop early, or use the default."
    )
    BOUND_NOT_MET = (
        "The budget ran out while the variance still exceeded what sigma allows. "
        "Check sigma, or raise contamination."
    )
    REFUTED = (
        "The data refutes sigma or contamination: if both were true, the filter would have "
        "finished within its budget. Do not rely on this mean; raise one of them."
    )
    NO_SPREAD = "The remaining rows are all equal, so nothing more can be removed."
    TOO_FEW_ROWS = "With under three rows, none can be called an outlier. Collect more rows."

    @property
    def message(self) -> str:
        """What the status means, and what to do next."""
        return self.value

    def __repr__(self) -> str:
        return str(self)
