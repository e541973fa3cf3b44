"""What is known of people's data: codes for "no value", proportions and rounding residue.

The mathematics knows none of this. These are the only rules that depend on a column's units.
"""

from typing import Any

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector, at_ranks

# The ways in which people and instruments spell a code, whatever its sign.
NINES = [10.0**digits - last for digits in range(2, 11) for last in (1, 2, 3, 0.1, 0.01)]
REPEATS = [(10.0**digits - 1) / 9 * digit for digits in range(2, 11) for digit in (7, 8)]
REGISTERS = [2.0**bits - last for bits in (15, 16, 31, 32) for last in (0, 1)] + [127, 255]
SPELLINGS = np.sort([-9, *(sign * v for v in NINES + REPEATS + REGISTERS for sign in (1, -1))])

STRAY_SHARE = 0.01  # This share of a column may be slips that lie beyond its code.
SPIKE_SHARE = 0.02  # A value that is not spelt as a code must fill this share of its column.
UNDOUBTED = -100  # Down to here, a negative spike may well be a stake or a fee.
CODED_ROWS = 20  # In a smaller group, a real value would too often look like a code.
FEW_LEVELS = 12  # A column with no more values than this is a scale or a price list.
CLEAR, CLEAR_OF_LEVELS = 3, 30  # A code is this many times larger than its column's own values.
GAP_SHARE = 0.1  # A negative code lies this share of its column's range below the other values.
HUGS = 8  # Proportions have their median within this many typical deviations of 0 or 1.
PROPORTION_SLIPS = 0.25  # Beside each value near 1, they may have this many slips outside 0 to 1.
DUST, ORDINARY = 1e-11, 1e-3  # Beside exact zeros and ordinary values, dust is a rounded zero.
CENT = 0.01  # So are one or two of these, in a column of amounts that is mostly zero.
FLOAT32_STEP = 2e-7  # A common value may also occur rounded to float32.


def might_hold_codes(ordered: Matrix, present: Index) -> Mask:
    """Mark the sorted columns that have, near either end, a value that could be a code."""
    if (present == present[0]).all():
        present = present[0]
    strays, spike = _strays(present), np.maximum(SPIKE_SHARE * present, 2).astype(np.intp) - 1
    ranks = np.array([0 * strays, strays, present - 1 - strays, present - 1, spike])
    ends = np.array([at_ranks(ordered, own) for own in ranks.clip(0, ordered.shape[1] - 1)])
    is_spike = (ends[:2] == ends[4]) & might_be_codes(ends[4])
    is_candidate = _is_spelt_as_code(ends[:4])
    is_candidate[:2] |= is_spike
    found = np.zeros(len(ordered), dtype=bool)
    for marks, values in zip(is_candidate, ends, strict=False):
        if len(some := np.flatnonzero(marks & ~found)):
            found[some] = _stands_clear(values[some, None], ordered[some], strays.max())
    return found


def _stands_clear(value: Matrix, ordered: Matrix, strays: int) -> Mask:
    """Mark the columns that have no more than stray values where a code's neighbours would be."""
    is_other = (ordered != value) & ~_is_spelt_as_code(ordered)
    as_large = np.count_nonzero(is_other & (np.abs(ordered) >= np.abs(value) / CLEAR), axis=1)
    negative = np.count_nonzero(is_other & (ordered < 0), axis=1)
    return (as_large <= 2 * strays) | ((value[:, 0] < 0) & (negative <= strays))


def might_be_codes(values: Vector) -> Mask:
    """Mark the values that could be codes, by their spelling alone."""
    return _is_spelt_as_code(values) | ((values < 0) & (values == np.rint(values)))


def find_codes(ordered: Vector, allowance: float) -> list[float]:
    """Return the codes in one sorted column, of which a share `allowance` may be bad."""
    values, counts = np.unique(ordered, return_counts=True)
    spelt, codes = _is_spelt_as_code(values), list[float]()
    spike = (counts >= max(SPIKE_SHARE * len(ordered), 2)) & (values < 0) & (values % 1 == 0)
    # A loss that fills much of a column, such as a stake of -10, is real.
    spike &= (counts <= allowance * len(ordered)) | (values < UNDOUBTED) | (values == -1)
    for i in np.flatnonzero(spelt | spike):
        # Codes come in families, such as 97, 98 and 99, whose members must not hide one another.
        others = ~(spelt & (np.abs(values) > abs(values[i]) / CLEAR)) & ~np.isin(values, codes)
        others[i] = False
        if others.any() and _is_code(values[i], counts[i], values[others], counts[others]):
            codes.append(float(values[i]))
    return codes


def share_codes(values: Matrix, codes: Vector) -> Mask:
    """Mark, for other columns' codes, each column in which they lie beyond all its values."""
    is_code = np.isin(values, codes.astype(values.dtype))
    others = np.where(is_code, np.nan, values)
    low, high = np.fmin.reduce(others, axis=1), np.fmax.reduce(others, axis=1)
    occurs = np.array([(values == code).any(axis=1) for code in codes.astype(values.dtype)])
    is_clear = np.abs(codes[:, None]) / CLEAR > np.maximum(-low, high)
    is_dead = np.isnan(low) & (values.shape[1] >= CODED_ROWS)  # It holds nothing but codes.
    return occurs & (is_clear | is_dead | ((codes[:, None] < 0) & (low >= 0)))


def _is_code(value: Any, count: int, others: Vector, counts: Index) -> bool:
    """Say whether a value that occurs `count` times lies where the sorted others could not."""
    running, is_spelt = counts.cumsum(), bool(_is_spelt_as_code(value))
    is_varied, is_scale = len(others) > FEW_LEVELS, _is_a_scale(others)
    strays = min(int(_strays(running[-1])), count // 2) if is_varied else 0
    low, high = others[running.searchsorted([strays, running[-1] - 1 - strays], side="right")]
    size = max(-float(low), float(high))
    if value < 0 and is_spelt:
        return bool(low >= 0 or -float(value) > CLEAR * size)
    if not (is_varied or is_scale):
        is_far = (is_spelt or value < UNDOUBTED) and abs(float(value)) > CLEAR_OF_LEVELS * size > 0
        return bool(is_far) and not _is_a_price_list(others)
    return bool(abs(float(value)) > CLEAR * size) or _is_below_a_positive_range(
        value, low, high, others
    )


def _is_below_a_positive_range(value: float, low: float, high: float, others: Vector) -> bool:
    """Say whether a gap parts a value such as -200, or -1 among whole numbers, from the others."""
    is_typed = value < UNDOUBTED or (value > -10 and len(others) > 2 and not (others % 1).any())
    # -1 is a code beneath 1 to 5, but a level beneath 0 to 2.
    return bool(is_typed and value < 0 <= low and low - value > max(GAP_SHARE * (high - low), 1))


def _is_a_scale(levels: Vector) -> bool:
    """Say whether the values are consecutive whole numbers, as on a questionnaire."""
    return len(levels) > 1 and levels[0] % 1 == 0 and bool((np.diff(levels) == 1).all())


def _is_a_price_list(levels: Vector) -> bool:
    """Say whether most of the values that are not zero end in a nine."""
    prices = levels[levels != 0]
    return bool(np.mean(np.round(prices * np.where(prices % 1, 100, 1)) % 10 == 9) > 1 / 2)


def _is_spelt_as_code(values: Matrix) -> Mask:
    spellings, found = SPELLINGS.astype(values.dtype), np.asarray(np.abs(values) >= 9)
    large = np.asarray(values)[found]  # The search is slow, and nothing smaller is spelt so.
    found[found] = spellings.take(spellings.searchsorted(large), mode="clip") == large
    return found


def _strays(count: Index | int) -> Index:
    return np.ceil(STRAY_SHARE * (np.asarray(count) - 1)).astype(np.intp)


def resolution(ordered: Matrix, centre: Vector) -> Vector:
    """Return, for each column, the largest offset from its centre that is rounding residue."""
    is_common_fraction = centre % 1 != 0
    if is_common_fraction.any():
        is_common_fraction &= (ordered == centre[:, None]).sum(axis=1) > 1
    found = FLOAT32_STEP * np.abs(centre) * is_common_fraction
    if (near_zero := np.abs(centre) < DUST).any():
        sizes = np.abs(ordered[near_zero])
        has_dust = (sizes == 0).any(axis=1) & (sizes > ORDINARY).any(axis=1)
        has_cents = (sizes == CENT).any(axis=1) & (sizes >= 1).any(axis=1)
        found[near_zero] = np.where(has_cents, 2 * CENT, DUST * has_dust)
    return found


def are_proportions(ordered: Matrix, centre: Vector, spread: Vector) -> Mask:
    """Mark columns of probabilities that hug 0 or 1 and reach towards 1. Nothing is far in them."""
    found = (centre >= 0) & (centre <= 1) & (np.minimum(centre, 1 - centre) <= HUGS * spread)
    found &= ~(ordered[:, int(PROPORTION_SLIPS * ordered.shape[1])] < 0)  # That is too many slips.
    values = ordered[found]
    near_one = ((values > 1 / 2) & (values <= 1)).sum(axis=1)
    found[found] = PROPORTION_SLIPS * near_one > ((values < 0) | (values > 1)).sum(axis=1)
    return found
