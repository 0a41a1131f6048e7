"""Input files give the same result in every common encoding and layout, or an error that names the cause."""

import json
import re

import pytest

from groundplan.eai.rows import read_answers, read_rows
from groundplan.errors import InvalidRequest
from groundplan.io.request_files import read_plan_file, read_scene_file, read_trace_file
from groundplan.io.yaml_files import read_yaml
from groundplan.worlds.virtualhome.demo import demo_scene

ROWS = [{"identifier": "1_1", "llm_output": "caf\u00e9\u2028"}, {"identifier": "2_1", "llm_output": ""}]
STEPS = ["WALK(cup.9)", "PUTIN(cup.9, sink.2)"]
FILE_VARIANTS = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "crlf": lambda text: f"\n{text}\n\n".replace("\n", "\r\n").encode(),
    "keys": lambda text: re.sub(r'"\w+":', lambda key: key[0].upper(), text).encode(),
}


@pytest.fixture(params=FILE_VARIANTS)
def file_writer(request, tmp_path):
    def write_file(text):
        (file := tmp_path / "file").write_bytes(FILE_VARIANTS[request.param](text))
        return file

    return write_file


def test_rows_parse_in_every_file_variant(file_writer):
    lines = [json.dumps(row, ensure_ascii=False) for row in ROWS]
    assert read_rows(file_writer(json.dumps(ROWS, indent=1)), "llm_output") == ROWS
    assert read_rows(file_writer("\n\n".join(lines)), "llm_output") == ROWS
    assert read_rows(file_writer(lines[0]), "llm_output") == ROWS[:1]


def test_yaml_parses_in_every_file_variant(file_writer):
    assert read_yaml(file_writer("planner:\n  processes:\xa02\n")) == {"planner": {"processes": 2}}


def test_nan_in_extra_field_is_accepted(file_writer):
    assert len(read_trace_file(file_writer('{"action": "(go)", "reward": NaN}'))["traces"]) == 1


def test_scenes_parse_in_every_file_variant(file_writer):
    for content in (demo_scene(), {"scene": demo_scene()}, {"init_graph": demo_scene(), "final_graph": {}}):
        assert read_scene_file(file_writer(json.dumps(content, indent=1))) == {"scene": demo_scene()}


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(STEPS),
        f"# by hand\n1. {STEPS[0]},\n\n2) {STEPS[1]}  ; at last",
        "\n".join(f"- {step}" for step in STEPS),
        json.dumps(STEPS),
        "\n".join(map(json.dumps, STEPS)),
        json.dumps({"plan": STEPS, "source": "planner"}),
    ],
)
def test_plans_parse_in_every_file_variant(file_writer, text):
    assert read_plan_file(file_writer(text)) == {"plan": STEPS}


@pytest.mark.parametrize(
    ("read", "content", "cause"),
    [
        (read_scene_file, None, "cannot read"),
        (read_scene_file, b"", "it is empty"),
        (read_scene_file, b'{\n"nodes": "caf\xe9"}', "line 2: this is not UTF-8"),
        (read_scene_file, b'{"nodes": [],\n"edges": [}', "line 2 column"),
        (read_scene_file, b'{"nodes": [], "Nodes": [1]}', "'Nodes' is given twice"),
        (read_scene_file, b"{}\n{}", "2 JSON values"),
        (read_scene_file, b"[" * 100_000, "nested too deeply"),
        (read_scene_file, b"(define (domain blocks))", "but it starts '(define (domain"),
        (read_plan_file, b"", "it is empty"),
        (read_plan_file, b'{"code": "no_plan"}', "an object with a `plan`"),
        (read_answers, json.dumps(ROWS * 2).encode(), "row 3: an earlier row has the identifier '1_1'"),
        (read_answers, b'[{"identifier": "1_1", "llm_output": {"output": []}}]', "row 1: a row needs"),
    ],
)
def test_invalid_file_error_names_path_and_cause(tmp_path, read, content, cause):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(InvalidRequest, match=re.escape(cause)) as caught:
        read(tmp_path / "file")
    assert str(tmp_path / "file") in str(caught.value)
