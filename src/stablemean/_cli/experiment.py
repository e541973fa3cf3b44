"""The command's options for an experiment, as keywords of `compare_means`."""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from stablemean._errors import InputError


class Experiment(NamedTuple):
    """The options as they were typed."""

    baseline: str | None
    ratios: Sequence[str]
    covariates: Sequence[str]
    cap: float | None
    allocation: Sequence[str]

    def check(self, has_groups: bool) -> None:
        """Refuse, before any reading, options that lack what they need."""
        if self.baseline is not None and not has_groups:
            raise InputError("--baseline names a group, so it needs --by COLUMN.")
        options = "--ratio", "--covariate", "--cap", "--allocation"
        for option, given in zip(options, self[1:], strict=True):
            if self.baseline is None and given not in (None, ()):
                raise InputError(f"{option} is for a comparison, so it needs --by and --baseline.")
        self.keywords(())

    def columns(self) -> list[str]:
        """Name the columns that the ratios and covariates need."""
        found = self.keywords(())
        named = [name for pair in found["covariates"].items() for name in pair]
        parts = [name for pair in found["ratios"].values() for name in pair]
        return [name for name in parts + named if name not in found["ratios"]]

    def keywords(self, names: Container[object]) -> dict[str, Any]:
        """Return the keywords, for a table with these columns."""
        ratios = dict(_ratio(text, names) for text in self.ratios)
        covariates = dict(
            _pair(text, "--covariate", "spend=spend_before") for text in self.covariates
        )
        typed = [part for text in self.allocation for part in text.split(",")]
        allocation = dict(map(_share, typed)) or None
        return {
            "ratios": ratios,
            "covariates": covariates,
            "cap": self.cap,
            "allocation": allocation,
        }


def _pair(text: str, option: str, example: str) -> tuple[str, str]:
    left, _, right = (part.strip() for part in text.rpartition("="))
    if not (left and right):
        raise InputError(f"{option} must be like {example}, but is {text!r}.")
    return left, right


def _ratio(text: str, names: Container[object]) -> tuple[str, tuple[str, str]]:
    """Read "name=a/b" or "a/b". A column's own name may hold a slash too."""
    name, _, formula = (part.strip() for part in text.rpartition("="))
    slashes = [i for i, mark in enumerate(formula[:-1]) if i and mark == "/"]
    splits = [(formula[:i].strip(), formula[i + 1 :].strip()) for i in slashes]
    if not splits:
        raise InputError(f"--ratio must be like order_value=revenue/orders, but is {text!r}.")
    return name or formula, max(splits, key=lambda pair: sum(own in names for own in pair))


def _share(text: str) -> tuple[str, float]:
    arm, share = _pair(text, "--allocation", "a=0.9,b=0.1")
    try:
        return arm, float(share.removesuffix("%"))
    except ValueError:
        raise InputError(f"--allocation: {share!r} is not a number.") from None
