"""Everything that the checker knows by name, of statusor and of other libraries.

Names are compared by package and last part alone. So `django.db.transaction.atomic` is found
whichever private module defines it, and a method whichever base class does.
"""

import sys
from functools import cache

# Every name below, as it is written. The tests check that each exists.
KNOWN: list[str] = []


@cache
def short(fullname: str) -> str:
    """Return `package.name`. An accelerator such as `_asyncio` counts as its package."""
    package, _, rest = fullname.partition(".")
    return f"{package.lstrip('_')}.{rest.rpartition('.')[2]}"


def package_of(name: str) -> str:
    return name.partition(".")[0]


def is_standard(name: str) -> bool:
    package = package_of(name)
    return package in sys.stdlib_module_names or f"_{package}" in sys.stdlib_module_names


def _names(*rows: str) -> frozenset[str]:
    """Each row is a module or a class, and then some of its attributes."""
    written = [f"{owner}.{name}" for owner, *names in map(str.split, rows) for name in names]
    KNOWN.extend(written)
    return frozenset(map(short, written))


# statusor

ERROR = _names("statusor Error")
OK = _names("statusor OkStatus")
OK_ITSELF = _names("statusor OK")
CODE = _names("statusor Code")
STATUS_ERROR = _names("statusor StatusError")
STATUS_FUTURE = _names("statusor.runtime StatusFuture")
IS_ERROR = _names("statusor is_error")
FROM_EXCEPTION = _names("statusor from_exception")
PROPAGATES = _names("statusor propagates")
CATCHES = _names("statusor catches")
THROWS = _names("statusor throws")
EARLY_RETURNS = _names("statusor assign_or_return return_if_error return_error")
# These come back only if their first argument is no error.
LEAVE_ON_ERROR = EARLY_RETURNS | _names(
    "statusor value_or_throw throw_if_error", "statusor.testing assert_ok"
)
# These look at their first argument itself, and not inside it.
TAKE_ONE_RESULT = LEAVE_ON_ERROR | IS_ERROR | _names("statusor value_or")
TAKE_MANY_RESULTS = _names("statusor collect partition")
ADD_DONE_CALLBACK = _names("statusor.runtime.StatusFuture add_done_callback")
IGNORE_ERROR = _names("statusor ignore_error")
RETURN_WHAT_IS_NOT_LOST = _names(
    "statusor.testing assert_error", "builtins.dict setdefault", "typing.MutableMapping setdefault"
)

# Code that takes every return for success

CACHES = _names(
    "functools cache lru_cache cached_property",
    "cachetools cached cachedmethod",
    "cachetools.func ttl_cache lru_cache",
    "async_lru alru_cache",
    "django.utils.functional cached_property",
)
RETRIES = _names(
    "tenacity retry Retrying AsyncRetrying AttemptManager",
    "stamina retry RetryingCaller AsyncRetryingCaller Attempt",
    "backoff on_exception",
)
RETRY_ON_EXCEPTION = _names("tenacity retry_if_exception")
TRANSACTIONS = _names("django.db.transaction atomic Atomic")
SPANS = _names("opentelemetry.trace.Tracer start_as_current_span")
VALIDATORS = _names(
    "pydantic field_validator model_validator validator root_validator",
    "pydantic AfterValidator BeforeValidator PlainValidator WrapValidator",
)
ROUTES = _names(
    "fastapi Depends Security",
    "fastapi.FastAPI get put post patch delete head options api_route add_api_route websocket",
    "flask.Flask route get put post patch delete add_url_rule",
    "django.urls path re_path",
)
FILTERS = _names("builtins filter", "itertools filterfalse takewhile dropwhile")
DISCARD_RESULTS = _names(
    "threading Thread Timer",
    "multiprocessing Process",
    "contextlib.ExitStack callback",
    "contextlib.AsyncExitStack push_async_callback",
    "atexit register",
    "weakref finalize",
    "signal signal",
    "sched.scheduler enter enterabs",
    "unittest.TestCase addCleanup",
    "fastapi.BackgroundTasks add_task",
    "starlette.background.BackgroundTasks add_task",
    "django.db.transaction on_commit",
    "click command",
)
# The keywords by which those take the function.
FUNCTION_KEYWORDS = frozenset(
    ["target", "function", "func", "fn", "action", "dependency", "endpoint", "view", "view_func"]
)

# Blocks that hold something with `commit` and `rollback`, and yet do not commit

NEVER_COMMIT = _names(
    "contextlib closing aclosing nullcontext",
    "sqlalchemy Connection",
    "sqlalchemy.orm Session",
    "sqlalchemy.ext.asyncio AsyncConnection AsyncSession",
)

# Blocks that fail unless they raise

EXPECT_EXCEPTION = _names("pytest raises", "unittest.TestCase assertRaises assertRaisesRegex")

# The standard library

CONTEXT_MANAGERS = _names("contextlib contextmanager asynccontextmanager")
CATCH_ALLS = _names("builtins Exception BaseException")
SUPPRESS = _names("contextlib suppress")
TEST_TRUTH_OF_ITEMS = _names("builtins all any")
COLLECT_ITEMS = _names("builtins list tuple set frozenset sorted")
MAKE_TEXT = _names("builtins str format")
TYPE_TESTS = _names("builtins isinstance type")
WAITS = _names("asyncio wait", "concurrent.futures wait")
SHOW_LOCALS = _names("builtins locals vars")
REMOVE_ITEM = _names(
    "builtins.list pop",
    "builtins.dict popitem",
    "collections.deque pop popleft",
    "collections.OrderedDict popitem",
    "typing.MutableMapping pop popitem",
    "heapq heappop",
    "queue.Queue get get_nowait",
    "asyncio.Queue get get_nowait",
)
# An Error is as good an argument to these as any value.
TAKE_ANYTHING = _names(
    "builtins print repr ascii type id isinstance callable hasattr",
    "dataclasses replace",
    "pprint pprint pformat pp",
    "pickle dump dumps",
    "sys getsizeof getrefcount",
)

# Methods, on whatever class: a logger or a transaction often has no static type

LOG_METHODS = frozenset(
    ["debug", "info", "warning", "warn", "error", "exception", "critical", "log"]
)
ROLLBACK_METHODS = frozenset(["rollback", "set_rollback"])
ADD_METHODS = frozenset(["append", "appendleft", "add", "extend", "insert"])
# Python itself throws away what these return.
DISCARDED_METHODS = frozenset(
    f"__{name}__"
    for name in ["init", "post_init", "del", "exit", "aexit", "setattr", "setitem", "delitem"]
)
