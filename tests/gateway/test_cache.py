import asyncio
import signal

import httpx
import pytest
import redis

from groundplan_benchmarks.harness.servers import serve_gateway
from groundplan_gateway.storage import file_store
from groundplan_gateway.storage.cache import ResponseCache
from groundplan_gateway.storage.stores import MemoryStore
from support import build_virtualhome_request


def request_plan(url, goal, **headers):
    response = httpx.post(
        f"{url}/v1/actions", json=build_virtualhome_request(goals=[goal]), headers=headers, trust_env=False
    )
    reply = response.raise_for_status().json()
    return reply["plan"], reply["cached"]


def test_repeated_request_is_cached_unless_no_store(gateway):
    plan, cached = request_plan(gateway, "ON(floor_lamp)")
    assert not cached
    assert request_plan(gateway, "ON(floor_lamp)") == (plan, True)
    assert request_plan(gateway, "ON(floor_lamp)", **{"Cache-Control": "no-store"}) == (plan, False)


def test_workers_share_redis_cache_and_tolerate_its_failures(wheel, encoder, redis_server):
    process, address = redis_server
    with serve_gateway("--redis-url", address, "--workers", "2") as url, redis.from_url(address) as store:
        plan, _ = request_plan(url, "ON(toaster)")
        assert [request_plan(url, "ON(toaster)") for _ in range(6)] == [(plan, True)] * 6
        assert 'groundplan_cache_total{result="hit"} 6.0' in httpx.get(f"{url}/metrics", trust_env=False).text

        (key,) = store.keys("groundplan:answer:*")
        assert store.ttl(key) > 0
        store.set(key, store.get(key).replace(b"SWITCHON", b"SWITCHOFF"))
        assert request_plan(url, "ON(toaster)") == (plan, False)

        store.config_set("maxmemory", 1)
        assert [request_plan(url, "OPEN(freezer)")[1] for _ in range(3)] == [False] * 3
        assert request_plan(url, "ON(toaster)") == (plan, True)

        process.send_signal(signal.SIGSTOP)
        assert request_plan(url, "ON(toaster)") == (plan, False)
        process.kill()
        assert request_plan(url, "ON(toaster)") == (plan, False)

        # Each request has a connection of its own, and so goes to either worker.
        fields = {"world": "virtualhome", "goals": ["ON(cat, bed)"]}
        scene_id = httpx.post(
            f"{url}/v1/actions", json=build_virtualhome_request(goals=[]), trust_env=False
        ).json()["scene_id"]
        for number in range(900, 920):
            change = {"appeared": [{"id": number, "class_name": "mug", "properties": [], "states": []}]}
            body = fields | {"scene_id": scene_id, "scene_changes": change}
            reply = httpx.post(f"{url}/v1/actions", json=body, trust_env=False)
            scene_id = reply.raise_for_status().json()["scene_id"]


def test_api_keys_protect_non_probe_routes_and_isolate_caches(wheel, encoder):
    with serve_gateway(variables={"GROUNDPLAN_API_KEYS": "ann, bob"}) as url:
        with httpx.Client(
            base_url=url, trust_env=False, headers={"Authorization": "Bearer eve"}
        ) as unauthorized_client:
            assert unauthorized_client.post("/v1/actions", json={}).json()["code"] == "unauthorized"
            statuses = [
                unauthorized_client.get(path).status_code for path in ("/healthz", "/v1/models", "/metrics")
            ]
        assert statuses == [200, 401, 401]
        callers = ("ann", "bob", "ann")
        assert [request_plan(url, "ON(toaster)", Authorization=f"Bearer {key}")[1] for key in callers] == [
            False,
            False,
            True,
        ]


def test_concurrent_requests_share_computation_until_last_cancels():
    async def run_scenario():
        cache, release, runs = ResponseCache(MemoryStore(60), ""), asyncio.Event(), []

        async def compute_response():
            runs.append(asyncio.current_task())
            await release.wait()
            return b"plan", True

        first, second, unshared = (
            asyncio.create_task(cache.get_or_compute(key, compute_response)) for key in "aab"
        )
        while len(runs) < 2:  # noqa: ASYNC110
            await asyncio.sleep(0)
        first.cancel()
        unshared.cancel()
        await asyncio.wait([first, unshared])
        release.set()
        return await second, [task.cancelled() for task in runs]

    assert asyncio.run(run_scenario()) == ((b"plan", False), [False, True])


def test_error_is_not_cached():
    async def run_scenario():
        cache = ResponseCache(MemoryStore(60), "")

        async def raise_timeout():
            raise TimeoutError

        with pytest.raises(TimeoutError):
            await cache.get_or_compute("key", raise_timeout)
        return await cache.get_or_compute("key", lambda: asyncio.sleep(0, (b"plan", True)))

    assert asyncio.run(run_scenario()) == (b"plan", False)


def test_cache_key_depends_on_fingerprint_and_part_boundaries():
    old, new = ResponseCache(MemoryStore(60), "old rules"), ResponseCache(MemoryStore(60), "new rules")
    assert len({old.build_key(b"a", b"bc"), old.build_key(b"ab", b"c"), new.build_key(b"a", b"bc")}) == 3


def test_file_store_evicts_oldest_entries_and_bounds_size(tmp_path):
    file = tmp_path / "scenes"
    writer, reader = file_store.FileStore(file, 60), file_store.FileStore(file, 60)

    async def run_scenario():
        for number in range(150):
            assert await writer.set(str(number), bytes([number]) * 2**20)
        await file_store.FileStore(file, -1).set("expired", b"scene")

    asyncio.run(run_scenario())
    assert [reader.peek(key) for key in ("0", "149", "expired")] == [None, bytes([149]) * 2**20, None]
    assert sum(part.stat().st_size for part in tmp_path.iterdir()) < 80 * 2**20
