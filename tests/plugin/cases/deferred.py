"""mypy puts off a function until it knows the types of the names in it."""

from library import save

from statusor import Status, internal_error


def uses_a_later_name(flag: bool) -> Status:
    status = save()
    if flag:
        return REFUSAL
    later()  # error: unused-status
    return status


def is_not_put_off() -> None:
    save()  # error: unused-status


REFUSAL = internal_error("no")
later = [save][0]
