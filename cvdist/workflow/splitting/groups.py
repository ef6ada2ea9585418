"""One group code for each row, from one or several columns."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cvdist.errors import InputError
from cvdist.workflow.config import Messages

MIN_LINKED_GROUPS = 10
MAX_LINKED_SHARE = 0.3


def group_codes(groups: Any, messages: Messages) -> np.ndarray:
    columns = groups if isinstance(groups, pd.DataFrame) else pd.DataFrame(np.asarray(groups).reshape(len(groups), -1))
    codes = np.column_stack([pd.factorize(column)[0] for _, column in columns.items()])
    if (codes < 0).any():
        row, column = np.argwhere(codes < 0)[0]
        raise InputError(
            f"The group {columns.columns[column]!r} is missing at data row {row}. Fill it in or remove the row."
        )
    if codes.shape[1] == 1:
        return codes[:, 0]
    names = " and ".join(map(str, columns.columns))
    nodes = codes + np.r_[0, np.cumsum(codes.max(axis=0) + 1)[:-1]]
    starts, ends = np.repeat(nodes[:, 0], nodes.shape[1]), nodes.ravel()
    links = sparse.coo_array((np.ones(len(starts)), (starts, ends)), shape=(nodes.max() + 1,) * 2)
    count, component = connected_components(links, directed=False)
    linked = component[nodes[:, 0]]
    if count >= MIN_LINKED_GROUPS and np.bincount(linked).max() <= MAX_LINKED_SHARE * len(linked):
        messages.notes.append(f"Rows that share a value of any of {names} stay together ({count:,} groups).")
        return linked
    messages.caveats.append(
        f"A group is a combination of {names}. One column's value may be on both sides of a split, because keeping "
        "each column's values apart would leave too few groups."
    )
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()
