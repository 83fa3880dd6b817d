"""Which of several studies a set of `--only` filters applies to."""

from collections.abc import Sequence

from repro.errors import InputError
from repro.study.plan import Plan


def matching_plans(plans: Sequence[Plan], only: Sequence[str]) -> list[Plan]:
    """Those with a selected cell. Filters that select none in any study are an error."""
    kept, errors = [], []
    for plan in plans:
        try:
            if not only or plan.select(only):
                kept.append(plan)
        except InputError as error:
            errors.append(error)
    if errors and not kept:
        raise errors[0]
    return kept
