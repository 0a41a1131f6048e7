"""A failed request frees its input without a garbage collection, which is rare in the gateway."""

import asyncio
import gc
import weakref

import pytest

from groundplan.errors import NoPlan
from groundplan.runtime.concurrency import gather_all, gather_successes
from groundplan_gateway.storage.cache import ResponseCache
from groundplan_gateway.storage.stores import MemoryStore


class RequestBody:
    pass


async def raise_error(body):
    raise NoPlan("no plan exists")


@pytest.mark.parametrize(
    "run_request",
    [
        lambda body: ResponseCache(MemoryStore(60), "").get_or_compute("key", lambda: raise_error(body)),
        lambda body: gather_all([raise_error(body), raise_error(body)]),
        lambda body: gather_successes([raise_error(body), raise_error(body)]),
    ],
    ids=["get_or_compute", "gather_all", "gather_successes"],
)
def test_failed_request_leaves_no_reference_cycle(run_request):
    references = weakref.WeakSet()

    async def handle_request():
        references.add(body := RequestBody())
        await run_request(body)

    async def count_retained_bodies():
        try:
            await handle_request()
        except NoPlan:
            assert len(references) == 1
        await asyncio.sleep(0)
        return len(references)

    gc.disable()
    try:
        assert asyncio.run(count_retained_bodies()) == 0
    finally:
        gc.enable()
