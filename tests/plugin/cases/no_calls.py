"""mypy calls no plugin in a file with no call, operator or attribute. The command still sees it."""

from statusor import StatusOr


def is_present(found: StatusOr[int | None]) -> bool:
    return found is not None  # error: unchecked-status
