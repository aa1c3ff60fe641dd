"""Which of a batch's failed tuples are dealt with together."""

import numpy as np

from anybolt.core.arrays import Indexes


def in_groups(labels: Indexes, families: Indexes, rows: Indexes | None) -> list[Indexes]:
    """The positions that share a label, in the order in which each group begins.

    With `rows`, a group also ends where its rows stop following one another. Neighbouring groups
    of one family, other than 0, come joined end to end.
    """
    if len(labels) == 1:
        return [np.zeros(1, np.intp)]
    order = labels.argsort(kind="stable")
    begins = np.ones(len(order), np.bool_)
    begins[1:] = np.diff(labels[order]) != 0
    if rows is not None:
        begins[1:] |= np.diff(rows[order]) != 1
    firsts = order[begins][begins.cumsum() - 1]
    by_first = firsts.argsort(kind="stable")
    order, begins = order[by_first], begins[by_first]
    family = families[order]
    begins[1:] &= (family[1:] == 0) | (family[1:] != family[:-1])
    return np.split(order, begins.nonzero()[0][1:])
