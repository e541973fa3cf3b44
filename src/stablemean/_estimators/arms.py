"""Which group is compared with which, and whether the split between the arms is as intended."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Index, Vector
from stablemean._checks import check_positive
from stablemean._data import listing
from stablemean._data.keys import Keys, folded
from stablemean._default.groups import Groups
from stablemean._errors import InputError
from stablemean._estimators.notes import Note, Topic, group_name
from stablemean._estimators.sample import Units
from stablemean._estimators.study import Study
from stablemean._stats.testing import split_p_value

SPLIT_ALARM = 0.001  # Every experiment is checked, so false alarms must be rare.


class Arms(NamedTuple):
    """The arms of an experiment. With several keys, the others may split each into segments."""

    names: list[Hashable]
    baseline: Hashable
    of_group: Index  # Each group's arm.
    compared: Index  # The groups that have a baseline,
    bases: Index  # and the group that is theirs.

    @classmethod
    def of(cls, keys: Keys, baseline: Hashable) -> "Arms":
        every: list[Any] = keys.keys
        arms, segments = every, [()] * len(every)
        if keys.names and not isinstance(baseline, tuple):
            k = _key_that_holds(baseline, keys)
            arms, segments = [key[k] for key in every], [key[:k] + key[k + 1 :] for key in every]
        places = {name: i for i, name in enumerate(dict.fromkeys(arms))}
        baseline = find(baseline, list(places), "baseline=")
        if len(places) < 2:
            raise InputError(
                f"Every row is in the baseline {baseline!r}: there is nothing to compare."
            )
        bases = {segments[g]: g for g, arm in enumerate(arms) if arm == baseline}
        compared = [
            g for g, arm in enumerate(arms) if arm not in (baseline, None) and segments[g] in bases
        ]
        if not compared:
            raise InputError(
                f"No other arm has rows to set beside {baseline!r}: there is nothing to compare."
            )
        of_group = np.array([places[arm] for arm in arms])
        own = np.array([bases[segments[g]] for g in compared])
        return cls(list(places), baseline, of_group, np.array(compared), own)

    def left_out(self, keys: list[Hashable]) -> list[Note]:
        """Name the groups that are no arm, or whose segment has no baseline."""
        is_left = self.of_group != self.names.index(self.baseline)
        is_left[self.compared] = False
        names = [group_name(keys[g]) for g in np.flatnonzero(is_left)]
        return [Note(Topic.NOT_COMPARED, {"groups": listing(names)})] if names else []

    def shares(self, allocation: Any) -> Vector:
        """Return each arm's intended share. Rows without a key have none."""
        real = [name for name in self.names if name is not None]
        if allocation is None:
            allocation = dict.fromkeys(real, 1)
        elif isinstance(allocation, Sequence | np.ndarray) and len(allocation) == len(real):
            allocation = dict(zip(real, allocation, strict=True))
        if not isinstance(allocation, Mapping):
            raise TypeError('allocation needs a share for each arm, such as {"a": 0.9, "b": 0.1}.')
        known = set(real)
        given = {
            key if key in known else find(key, real, "allocation: "): allocation[key]
            for key in allocation
        }
        for name in real:
            if name not in given:
                raise InputError(f"allocation needs a share for each arm, and lacks {name!r}.")
            check_positive(f"The allocation of {name!r}", given[name])
        shares = np.array([given.get(name, 0) for name in self.names], dtype=float)
        return shares / shares.sum()

    def check_split(self, study: Study, shares: Vector) -> tuple[float, list[Note]]:
        """Test the arms' numbers of units, before any cleaning, against the intended shares."""
        units, notes, codes = study.sample.units, [], study.unit_codes
        if codes is None:
            counts = np.bincount(self.of_group, units.groups.sizes(study.task.row_counts))
        else:
            if len(self.names) < len(self.of_group):
                assert study.task.groups
                units = Units.of(
                    codes, Groups(self.of_group[study.task.groups.of_row], len(shares))
                )
                counts = units.groups.sizes()
            else:
                counts = np.bincount(self.of_group, units.groups.sizes())
            if shared := len(units.groups.of_row) - int(codes.max()) - 1:
                notes.append(Note(Topic.SHARED_UNITS, {"count": shared}))
        real = np.flatnonzero(shares)
        p_value = split_p_value(counts[real], shares[real])
        if p_value < SPLIT_ALARM:
            values = {
                "found": listing(
                    [f"{counts[i]:,.0f} in {group_name(self.names[i])}" for i in real]
                ),
                "expected": listing([f"{share:.1%}" for share in shares[real]]),
                "what": "rows" if codes is None else "units",
            }
            notes.insert(0, Note(Topic.UNEVEN_SPLIT, values))
        return p_value, notes


def find(wanted: Hashable, keys: list[Hashable], keyword: str) -> Hashable:
    """Return the key that the user means, whatever its letter case."""
    if not (same := _matches(wanted, keys)):
        known = listing([repr(key) for key in keys])
        raise InputError(f"{keyword}{wanted!r} is not a group. The groups are {known}.")
    return same[0]


def _matches(wanted: Hashable, keys: list[Hashable]) -> list[Hashable]:
    same = [key for key in keys if folded(key) == folded(wanted)]
    return same or [key for key in keys if isinstance(key, str) and key.swapcase() == wanted]


def _key_that_holds(baseline: Hashable, keys: Keys) -> int:
    """Return which of several keys has the baseline among its values: the first, if several do."""
    every: list[Any] = keys.keys
    for k, values in enumerate(zip(*every, strict=True)):
        if _matches(baseline, list(dict.fromkeys(values))):
            return k
    raise InputError(
        f"baseline={baseline!r} is not a value of {listing(list(map(repr, keys.names)))}."
    )
