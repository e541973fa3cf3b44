"""What is known of the clean rows' tails beyond their variance: the paper's stability."""

from dataclasses import dataclass
from statistics import NormalDist

GAUSSIAN_KURTOSIS = 3
STANDARD_ERRORS = 3  # A stop this near sigma must not be passed by chance in one column.


@dataclass(frozen=True)
class LightTails:
    """Rows with the same deviation in every direction, which are Gaussian or have a bounded moment.

    In every direction, the root of the moment of this `order` is at most `bound` deviations.
    """

    order: int | None = None  # None for Gaussian rows.
    bound: float = GAUSSIAN_KURTOSIS**0.25

    def allowance(self, n: int, d: int) -> float:
        """Return the share by which a sample's deviation in some direction may be off."""
        heaviness = max(self.bound**2 / GAUSSIAN_KURTOSIS**0.5, 1)
        return heaviness * (d**0.5 + STANDARD_ERRORS) / n**0.5

    def variance_in(self, share: float, n: int, d: int) -> float:
        """Bound the variance that a share of a sample holds in any direction: delta^2 / eps."""
        if share <= 0:
            return 0.0
        if self.order is not None:
            held = self.bound**2 * share ** (1 - 2 / self.order)  # By Hölder's inequality.
        else:
            cutoff = -NormalDist().inv_cdf(min(share, 1) / 2)
            held = share + 2 * cutoff * NormalDist().pdf(cutoff)
        return (min(held, 1) ** 0.5 + self.allowance(n, d)) ** 2

    def __str__(self) -> str:
        if self.order is None:
            return "Gaussian rows"
        return f"rows whose moment of order {self.order} is at most {self.bound:g}^{self.order}"
