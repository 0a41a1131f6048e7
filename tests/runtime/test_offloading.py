import asyncio
import json
import threading

import msgspec
import pytest

from groundplan import Client
from groundplan.errors import InvalidRequest
from groundplan.io import incremental
from groundplan.pipeline.prompting.prompter import Prompter
from groundplan.runtime.offloading import LARGE_INPUT_BYTES, record_input_size, run_offloaded
from groundplan.runtime.worker_pool import WorkerPool
from groundplan.worlds.virtualhome import graph
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.editing import encode_graph
from support import create_test_deadline


@pytest.mark.parametrize(("byte_count", "is_inline"), [(100, True), (LARGE_INPUT_BYTES, False)])
def test_only_large_input_leaves_the_event_loop(byte_count, is_inline):
    async def get_thread_ids():
        record_input_size(byte_count)
        job_id = await WorkerPool().run_job(lambda _: threading.get_ident(), deadline=create_test_deadline())
        return job_id, await run_offloaded(threading.get_ident)

    assert [each == threading.get_ident() for each in asyncio.run(get_thread_ids())] == [is_inline] * 2


def test_event_loop_runs_between_consecutive_blocking_jobs(monkeypatch):
    monkeypatch.setattr("groundplan.runtime.worker_pool._BLOCKING_JOB_S", -1)
    events, pool = [], WorkerPool()

    def record_job(_):
        events.append("job")
        asyncio.get_running_loop().call_soon(events.append, "other")

    async def run_jobs():
        await asyncio.gather(*(pool.run_job(record_job, deadline=create_test_deadline()) for _ in range(2)))

    asyncio.run(run_jobs())
    assert events == ["job", "other"] * 2


@pytest.mark.parametrize(
    "value", [{"a": [[[[1, "é"]], {}], None], "b": 2.0}, [True, 10**18], "text", 7, True]
)
def test_incremental_json_decoding_equals_whole_decoding(monkeypatch, value):
    monkeypatch.setattr(incremental, "MAX_SINGLE_CALL_BYTES", 0)
    assert repr(incremental.decode_json(json.dumps(value).encode())) == repr(value)


def test_incremental_graph_decoding_gives_the_same_graph_and_errors(monkeypatch):
    scene = demo_scene()
    expected = encode_graph(graph.parse_graph(scene))
    monkeypatch.setattr(graph, "_MAX_SINGLE_CALL_BYTES", 0)
    assert encode_graph(graph.parse_graph(memoryview(msgspec.json.encode(scene)))) == expected
    scene["edges"][3]["to_id"] = []
    with pytest.raises(InvalidRequest, match=r"scene.edges\[3\].to_id"):
        graph.parse_graph(memoryview(msgspec.json.encode(scene)))
    scene["nodes"][2] = 7
    with pytest.raises(InvalidRequest, match=r"scene.nodes\[2\]: Expected `object`"):
        graph.parse_graph(memoryview(msgspec.json.encode(scene)))


def test_incremental_pickle_spans_many_frames():
    value = {str(number): [number] * 10 for number in range(10_000)} | {"bytes": bytes(200_000)}
    assert incremental.load_pickle(incremental.dump_pickle(value)) == value


@pytest.mark.parametrize(("padding", "is_inline"), [(0, True), (LARGE_INPUT_BYTES, False)])
def test_only_a_long_model_reply_is_parsed_in_a_thread(monkeypatch, mock_server, padding, is_inline):
    thread_names, parse_answer = [], Prompter.parse_answer

    def record_thread(*args):
        thread_names.append(threading.current_thread().name)
        return parse_answer(*args)

    monkeypatch.setattr(Prompter, "parse_answer", record_thread)
    mock_server.set_script("." * padding + '["WALK(toaster)", "SWITCHON(toaster)"]')
    with Client(settings={"model_url": mock_server.url, "model": "mock", "offline": True}) as client:
        assert client.actions(demo_scene(), "ON(toaster)").source == "model"
    assert [not name.startswith("AnyIO") for name in thread_names] == [is_inline]
