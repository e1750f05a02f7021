"""`StatusError`, and how an error shows in the traceback of whatever is raised for it."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from types import TracebackType

from .._code import Code
from .._error import Error, sites_of
from .._exceptions import unclaimed
from .._formatting import cause_lines, payload_lines, trace_lines
from .._trace import FRAMES_AT_EACH_END, DecodedFrame, Site, traceback_entry

_GAP = ("<statusor>", 0, "... more frames ...")


class StatusError(RuntimeError):
    """An error, raised. Its traceback runs on to the place where the error was made.

    It takes an `Error`, and is chained from that error's cause.
    """

    def __init__(self, error: Error) -> None:
        if type(error) is not Error:
            raise TypeError(f"StatusError takes an Error, not {type(error).__name__}")
        self.args = (error,)
        self.status = error
        """The error."""
        self.__traceback__ = traceback_of(error)
        if (cause := error._facts.cause) is not None and cause.exception is not None:
            self.__cause__ = unclaimed(cause.exception)

    @property
    def code(self) -> Code:
        """The error's code."""
        return self.status.code

    @cached_property
    def __notes__(self) -> list[str]:  # type: ignore[override]
        # Lazy, because most exceptions are never printed.
        error = self.status
        lines = [*payload_lines(error.payloads), *remote_lines(error, self.__cause__ is not None)]
        return ["\n".join(lines)] if lines else []


def traceback_of(error: Error, inner: TracebackType | None = None) -> TracebackType | None:
    """Return the error's trace as a traceback. `inner`, its cause's, takes the origin's place."""
    if error._previous is None:  # the usual case, with no list to build
        return inner or (error._site and traceback_entry(error._site, None))
    for site in _shown_sites(error)[inner is not None :]:
        inner = traceback_entry(site, inner)
    return inner


def remote_lines(error: Error, shows_cause: bool) -> Iterator[str]:
    """Yield what a traceback cannot hold: the frames and the cause from another process."""
    sites = _shown_sites(error)
    if sites and type(sites[0]) is DecodedFrame:  # they always come first
        yield from trace_lines([site for site in sites if type(site) is DecodedFrame])
    cause = error._facts.cause
    if cause is not None and (cause.text is not None or not shows_cause):
        yield from cause_lines(cause.format())


def _shown_sites(error: Error) -> list[Site]:
    """Return the trace, origin first, without the middle of a long one."""
    latest = list(islice(sites_of(error), 2 * FRAMES_AT_EACH_END + 2))
    if len(latest) <= 2 * FRAMES_AT_EACH_END + 1:
        return latest[::-1]
    if not error._facts.first_sites:
        # Propagated copies inherit this, so a loop that raises and catches walks back only once.
        first = tuple(sites_of(error))[: -FRAMES_AT_EACH_END - 1 : -1]
        error._facts = error._facts._replace(first_sites=first)
    return [*error._facts.first_sites, _GAP, *latest[FRAMES_AT_EACH_END - 1 :: -1]]
