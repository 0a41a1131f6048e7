import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from groundplan.errors import InvalidRequest, Unavailable, Unsure
from groundplan.io.disk_cache import load_or_compute
from groundplan.language.encoder import load_encoder
from groundplan.language.example_files import read_examples
from groundplan.language.example_index import Example, ExampleGroup, ExampleIndex
from groundplan.worlds.behavior.language import BehaviorInterpreter
from groundplan.worlds.virtualhome.language import HouseInterpreter

EXAMPLE_RECORD = {
    "version": 1,
    "world": "virtualhome",
    "instruction": "Movie night",
    "goals": ["ON(television)"],
}


@pytest.fixture(autouse=True)
def _isolated_cache_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("GROUNDPLAN_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_example_file_accepts_common_encodings_and_line_endings(tmp_path, encoding, end):
    path = tmp_path / "own.jsonl"
    upper_case_record = {key.upper(): value for key, value in EXAMPLE_RECORD.items()} | {"Title": "Film"}
    path.write_bytes(
        end.join([json.dumps(EXAMPLE_RECORD), "", json.dumps(upper_case_record), ""]).encode(encoding)
    )
    assert [(example.title, example.goals) for example in read_examples(path)] == [
        ("", ("ON(television)",)),
        ("Film", ("ON(television)",)),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "invalid JSON"),
        ("[]", "Expected `object`"),
        (json.dumps(EXAMPLE_RECORD | {"version": 2}), '"version": 1'),
        (json.dumps(EXAMPLE_RECORD | {"goal": []}), "unknown field `goal`"),
        (json.dumps(EXAMPLE_RECORD | {"goals": []}), "give goals or must_do"),
        (json.dumps(EXAMPLE_RECORD | {"goals": ["ON(tv"]}), "cannot read"),
        (json.dumps(EXAMPLE_RECORD | {"goals": ["television"]}), "names no object"),
        (json.dumps(EXAMPLE_RECORD | {"instruction": " "}), "empty"),
    ],
)
def test_invalid_example_error_names_line_number(tmp_path, line, cause):
    path = tmp_path / "own.jsonl"
    path.write_text(f"{json.dumps(EXAMPLE_RECORD)}\n\n{line}\n")
    with pytest.raises(InvalidRequest, match=f"own.jsonl, line 3: .*{cause}"):
        read_examples(path)


def test_examples_are_read_from_json_array(tmp_path):
    path = tmp_path / "own.json"
    path.write_text(json.dumps([EXAMPLE_RECORD] * 2, indent=1))
    assert [example.goals for example in read_examples(path)] == [("ON(television)",)] * 2
    path.write_text(json.dumps([EXAMPLE_RECORD, EXAMPLE_RECORD | {"goals": []}]))
    with pytest.raises(InvalidRequest, match="entry 2: give goals"):
        read_examples(path)


def test_nearest_examples_rank_by_similarity_and_filter_by_world_and_title(encoder):
    film, meal = Example("a", "put a film on", "Cinema"), Example("a", "cook supper", "Meal")
    library = ExampleIndex([meal, film, Example("b", "play a movie")], encoder)
    assert [match.example for match in library.find_nearest("a", "play a movie")] == [film, meal]
    assert [
        match.example for match in library.find_nearest("a", "play a movie", excluded_title="CINEMA")
    ] == [meal]


def test_published_examples_load_lazily_and_once(demo_graph):
    loads, film = [], Example("virtualhome", "Movie night", goals=("ON(toaster)",))

    def load_examples():
        loads.append(time.sleep(0.05))
        return [film]

    library = ExampleIndex(published={"virtualhome": load_examples, "behavior": pytest.fail})
    interpreter = HouseInterpreter(library, None)
    BehaviorInterpreter(library, None)
    assert interpreter.interpret_instruction(demo_graph, "Turn on the toaster").goals
    with pytest.raises(Unsure, match="fits 2 objects"):
        interpreter.interpret_instruction(demo_graph, "Turn on the TV")
    assert not loads
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(library.find_nearest, ["virtualhome"] * 4, ["movie night"] * 4))
    assert (results, len(loads)) == ([[(film, 1)]] * 4, 1)


def test_instruction_loads_only_the_groups_that_have_its_words(demo_graph):
    film = Example("virtualhome", "Host a premiere", "Host a premiere", goals=("ON(toaster)",))
    groups = [
        ExampleGroup("Feed the cat", ["Fill its bowl"], pytest.fail),
        ExampleGroup(film.title, [film.instruction], lambda: [film]),
    ]
    interpreter = HouseInterpreter(ExampleIndex(published={"virtualhome": lambda: groups}), None)
    assert interpreter.interpret_instruction(demo_graph, "host a premiere").goals == ("ON(toaster.12)",)


def test_fingerprint_depends_on_example_content():
    first, second = Example("a", "x", goals=("ON(a)",)), Example("a", "x", goals=("ON(b)",))
    assert (
        ExampleIndex([first]).fingerprint
        == ExampleIndex([first]).fingerprint
        != ExampleIndex([second]).fingerprint
    )


def test_corrupt_disk_cache_entry_is_rebuilt(tmp_path):
    assert load_or_compute("x", lambda: b"first") == load_or_compute("x", lambda: b"unused") == b"first"
    path = tmp_path / "derived" / "x"
    path.write_bytes(path.read_bytes()[:-1])
    assert load_or_compute("x", lambda: b"second") == b"second"


def test_unwritable_disk_cache_still_returns_value(tmp_path):
    (tmp_path / "derived").write_text("a file in place of the cache directory")
    assert load_or_compute("x", lambda: b"made") == b"made"


def test_embeddings_have_unit_norm(encoder):
    rows = encoder.encode(["a cup", "", "word " * 3000, "\ud800"])
    assert np.linalg.norm(rows, axis=1) == pytest.approx(1, abs=1e-5)


def test_missing_or_corrupt_encoder_raises_unavailable(tmp_path):
    with pytest.raises(Unavailable, match="has no onnx/model"):
        load_encoder(tmp_path)
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("damaged")
    with pytest.raises(Unavailable, match="cannot load"):
        load_encoder(tmp_path)
