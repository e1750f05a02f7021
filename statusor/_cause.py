"""The exception behind an error, as it was when it was captured."""

import pickle
import traceback
from contextlib import suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Any


@dataclass(slots=True, eq=False)
class Cause:
    # None when only the text arrived from another process.
    exception: BaseException | None
    # The error's first message. A different one means that context was added.
    message: str = ""
    # Raising the exception again overwrites these two on it.
    traceback: TracebackType | None = None
    context: BaseException | None = None
    # Stands in for the traceback once that is gone.
    text: str | None = None

    def format(self) -> str:
        if self.text is not None or self.exception is None:
            return self.text or ""
        try:
            lines = traceback.format_exception(type(self.exception), self.exception, self.traceback)
        except Exception:  # a user's exception class can break any attribute
            return describe(self.exception)
        return "".join(lines).rstrip()

    def release_frames(self) -> None:
        """Swap every traceback for text: the frames hold the memory that a retry needs."""
        self.text = self.format()
        self.traceback = None
        pending = [self.exception, self.context]
        seen = set()
        while pending:
            exception = pending.pop()
            if exception is not None and id(exception) not in seen:
                seen.add(id(exception))
                exception.with_traceback(None)
                pending += [exception.__cause__, exception.__context__]
                if isinstance(exception, BaseExceptionGroup):
                    pending += exception.exceptions

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickled apart, so that an exception which fails to load cannot fail what carries it.
        pickled = None
        if self.exception is not None:
            with suppress(Exception):
                pickled = pickle.dumps((type(self.exception), self.exception))
        description = "" if self.exception is None else describe(self.exception)
        return _load, (pickled, description, self.message, self.format())


def _load(pickled: bytes | None, description: str, message: str, text: str) -> Cause:
    if pickled is not None:
        with suppress(Exception):
            cls, exception = pickle.loads(pickled)
            if type(exception) is cls and describe(exception) == description:
                return Cause(exception, message, text=text)
    return Cause(None, message, text=text)


def describe(exception: BaseException) -> str:
    name = type(exception).__name__
    try:
        text = str(exception)
        return f"{name}: {text}" if text else name
    except Exception:
        return f"{name}: <str() failed>"
