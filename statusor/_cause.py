"""The exception behind an error, as it was when it was captured."""

import io
import pickle
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Any

from ._exceptions import copy_of, describe, unclaimed
from ._trace import without_variables

_MOST_NESTED_CAUSES = 32


@dataclass(slots=True, eq=False)
class Cause:
    # None when only the text arrived from another process.
    exception: BaseException | None
    # The error's first message. A different one means that context was added.
    message: str = ""
    # Raising the exception again overwrites these two on it.
    traceback: TracebackType | None = None
    context: BaseException | None = None
    # Stands in for the traceback, which does not survive pickling.
    text: str | None = None
    is_released: bool = False

    def of(self, exception: BaseException | None) -> "Cause":
        rest = self.message, self.traceback, self.context, self.text, self.is_released
        return Cause(exception, *rest)

    def format(self) -> str:
        if self.text is not None or self.exception is None:
            return self.text or ""
        if (exception := unclaimed(self.exception)) is None:
            return "".join([*traceback.format_tb(self.traceback), self.message])
        try:
            lines = traceback.format_exception(type(exception), exception, self.traceback)
        except Exception:  # a user's exception class can break any attribute
            return self.message
        return "".join(lines).rstrip()

    def released(self, *, copying: bool) -> "Cause":
        """Return this cause without the variables of its frames, which hold memory.

        The exception and all that is chained to it get new tracebacks, or with `copying`, their
        copies do.
        """
        # By id. Each original is kept too, so that its id is not used again meanwhile.
        seen: dict[int, tuple[BaseException, BaseException | None]] = {}
        pending: list[BaseException] = []

        def take(exception: BaseException | None) -> BaseException | None:
            if exception is None:
                return None
            if id(exception) not in seen:
                taken = copy_of(exception, unclaimed=True) if copying else exception
                seen[id(exception)] = exception, taken
                pending.extend([] if taken is None else [taken])
            return seen[id(exception)][1]

        released = replace(
            self,
            exception=take(self.exception),
            traceback=without_variables(self.traceback, clear=not copying),
            context=take(self.context),
            is_released=True,
        )
        if released.exception is None:
            released.text = self.format()
        while pending:
            each = pending.pop()
            state = {
                "__traceback__": without_variables(each.__traceback__, clear=not copying),
                "__context__": take(each.__context__),
                "__cause__": take(each.__cause__),
                "__suppress_context__": each.__suppress_context__,  # setting the cause sets this
            }
            for name, value in state.items():
                object.__setattr__(each, name, value)
            if isinstance(each, BaseExceptionGroup):
                pending += each.exceptions
        return released

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickled apart, so that an exception which fails to load cannot fail what carries it.
        pickled, description = None, ""
        if self.exception is not None and (exception := unclaimed(self.exception)) is not None:
            with suppress(Exception):
                _ExceptionPickler(file := io.BytesIO()).dump((type(exception), exception))
                pickled, description = file.getvalue(), describe(exception)
        return _load, (pickled, description, self.message, self.format())


class _ExceptionPickler(pickle.Pickler):
    """Pickles the causes inside a cause as text, since they can lead back to the first one."""

    nested = 0

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type) and _came_by_value(value):
            return pickle.loads, (sys.modules["cloudpickle"].dumps(value),)
        if type(value) is not Cause:
            return NotImplemented
        self.nested += 1
        if self.nested > _MOST_NESTED_CAUSES:  # a batch whose causes all hold it takes n² time
            raise pickle.PicklingError("the exception holds too many errors")
        return _load, (None, "", value.message, value.format())


def _came_by_value(cls: type) -> bool:
    """Tell whether only cloudpickle can name `cls`, as with a script's class on a Dask worker."""
    found: object = sys.modules.get(cls.__module__)
    for name in cls.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is not cls and cls.__module__ != "builtins" and "cloudpickle" in sys.modules


def _load(pickled: bytes | None, description: str, message: str, text: str) -> Cause:
    """Stored pickles name this function, so its place and parameters are fixed."""
    if pickled is not None:
        with suppress(Exception):
            cls, exception = pickle.loads(pickled)
            if type(exception) is cls and describe(exception) == description:
                return Cause(exception, message, text=text, is_released=True)
    return Cause(None, message, text=text, is_released=True)
