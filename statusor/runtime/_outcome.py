"""How a piece of work ended."""

import enum
import logging
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from .. import Code, Error, from_exception

logger = logging.getLogger("statusor.runtime")


class State(enum.Enum):
    PENDING = enum.auto()


PENDING = State.PENDING
# PENDING, a value, a Deferred or a Failure.
Outcome: TypeAlias = object


class Failure:
    """An error on its way to a reader.

    Every future that the error is passed on to shares this object. So it is logged once, and only
    if none of them was read.
    """

    held = False  # by any future, ever. One that came too late is not worth a log.
    read = False

    def __init__(self, error: Error, exception: BaseException | None = None) -> None:
        self.error = error
        # Set when the work raised, as opposed to returning an error that has a cause.
        self.exception = exception

    @classmethod
    def raised(cls, exception: BaseException) -> "Failure":
        error = from_exception(exception)
        if error.code is Code.RESOURCE_EXHAUSTED and error.cause is not exception:
            exception.with_traceback(None)  # it only wraps the cause, but holds frames too
        return cls(error, exception)

    def __del__(self) -> None:
        if self.held and not self.read:
            logger.error("A future failed, and nothing read its error: %s", self.error.format())


class Deferred(NamedTuple):
    """A value that exists elsewhere, and is fetched by whoever reads it."""

    fetch: Callable[[float | None], Any]
