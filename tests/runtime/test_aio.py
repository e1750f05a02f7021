import asyncio

import pytest

from statusor import Code, not_found_error
from statusor.aio import gather
from statusor.testing import assert_error

MISSING = not_found_error("missing")


async def give(result):
    await asyncio.sleep(0)
    if isinstance(result, BaseException):
        raise result
    return result


async def forever(log, cleanup=None):
    try:
        await asyncio.Event().wait()
    finally:
        log.append(await give(cleanup))


def run(make):
    async def main():
        try:
            return await make()
        finally:
            assert len(asyncio.all_tasks()) == 1

    return asyncio.run(main())


def test_values_in_order(scheduler):
    twice = give(1)
    assert run(lambda: gather(twice, scheduler.submit(int), twice)) == [1, 0, 1]
    assert run(gather) == []


def test_the_first_failure_ends_the_rest():
    log = []
    assert run(lambda: gather(forever(log), give(MISSING))) is MISSING
    assert_error(run(lambda: gather(forever(log), timeout=0.001)), Code.DEADLINE_EXCEEDED)
    assert_error(run(lambda: gather(forever(log), give(asyncio.CancelledError()))), Code.CANCELLED)
    with pytest.raises(TimeoutError):
        run(lambda: gather(forever(log), give(TimeoutError())))
    assert len(log) == 4


def test_an_exception_in_cleanup_is_raised():
    with pytest.raises(KeyError) as caught:
        run(lambda: gather(forever([], KeyError()), give(MISSING)))
    assert "NOT_FOUND: missing" in caught.value.__notes__[0]


def test_cancelling_gather():
    log = []

    async def cancel():
        task = asyncio.create_task(gather(forever(log), forever(log)))
        await give(await give(None))
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert (run(cancel), len(log)) == (True, 2)


def test_something_that_is_not_awaitable():
    with pytest.raises(TypeError, match="awaitable"):
        run(lambda: gather(give(1), 2, give(3)))
