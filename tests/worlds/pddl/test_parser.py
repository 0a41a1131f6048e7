import re
import subprocess
import sys
from random import Random

import pytest

from groundplan.config.settings import Settings
from groundplan.errors import InvalidRequest, TimedOut
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.demo import DOMAIN, PROBLEM, demo_requests
from groundplan.worlds.pddl.problem import parse_pddl_problem
from support import create_test_deadline
from support.mock_model import call_service
from worlds.pddl.support import LIFT, WAREHOUSE, call_pddl_endpoint, get_pddl_error

PLAN = demo_requests()["verify"]["plan"]


@pytest.mark.parametrize(
    "retype",
    [
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " ; größe (\r"),
        lambda text: re.sub(r"\(:requirements[^)]*\)", "", text),
        lambda text: text.replace(" - ", " -").replace(" ?", "?").replace("  ", "\t\xa0"),
        lambda text: text.replace("(total-cost) 3", "(total-cost) 3.0"),
        lambda text: text.replace("(:domain warehouse)", "(:domain other)"),
        lambda text: text.replace(
            "(:types robot box place)", "(:types robot box - thing box - load place object)"
        ),
        lambda text: text.replace("(?r - robot ?b - box", "(?r - robot ?b - (either box robot)"),
        lambda text: text.replace("(free ?r))\n", "(free rover))\n"),
        lambda text: text.replace("(:predicates", "(:constants dock - place) (:predicates"),
        lambda text: text.replace("(free rover)", "(free rover) (free rover) (not (blocked hall))"),
    ],
)
def test_formatting_variants_are_equivalent(retype):
    transformed = {name: retype(text) for name, text in WAREHOUSE.items()}
    assert transformed != WAREHOUSE
    answer = call_pddl_endpoint("verify", **transformed, plan=PLAN)
    assert (answer.verdict.status, answer.cost) == ("verified", 16)


@pytest.mark.parametrize(
    ("field", "old", "new", "line", "cause"),
    [
        (
            "domain",
            ":precondition (and (at ?r ?p) (s",
            ":precondtion (and (at ?r ?p) (s",
            13,
            "':precondition'?",
        ),
        ("domain", "(not (blocked ?to)))", "(not (blocked ?to))", 9, "`)` is missing"),
        ("domain", "(not (blocked ?to)))", "(not (blocked ?to))))", 9, "`)` too many"),
        ("domain", "(total-cost) 3)))", "(total-cost) 3))", 7, "`)` is missing"),
        ("domain", "(not (blocked ?to))", "(not (bloked ?to))", 9, "did you mean 'blocked'?"),
        ("domain", "(not (blocked ?to))", "(not (blocked ?too))", 9, "unknown variable"),
        ("domain", "(not (blocked ?to))", "(not (blocked ?r))", 9, "?r has the type robot, not place"),
        ("domain", "(not (blocked ?to))", "(not (blocked attic))", 9, "neither a constant"),
        ("domain", "(not (blocked ?to))", "(> (total-cots) 2)", 9, "unknown function"),
        ("domain", "(total-cost) 3", "(total-cost) 1e99", 10, "magnitude at most"),
        ("domain", "?from ?to - place)\n    :pre", "?from ?to - plase)\n    :pre", 8, "unknown type"),
        ("domain", "(:action pick", "(:process pick", 11, "belongs to PDDL+"),
        ("domain", "(:action pick", "(:action drive", 11, "twice"),
        ("problem", "(free rover)", "(free box1)", 3, "box1 has the type box, not robot"),
        ("problem", "(free rover)", "(free rover dock)", 3, "takes 1"),
        ("problem", "(at rover dock)", "(at rover, dock)", 3, "is not a valid name"),
        ("problem", "(free rover)", "(free rover) (not (free rover))", 3, "contradicts"),
        ("problem", "(stored box1 dock)", "(stored box3 dock)", 6, "unknown object 'box3'"),
        ("problem", "(and (stored box1 dock) (stored box2 shelf))", "(free rover) (free rover)", 6, "`and`"),
        ("problem", "minimize", "reduce", 7, "or `maximize`"),
        ("problem", PROBLEM, DOMAIN, 1, "(define (problem NAME)"),
        ("problem", PROBLEM, "(" * 100_000, 1, "nested"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_syntax_error_reports_line_and_cause(field, old, new, line, cause):
    error = get_pddl_error("actions", **WAREHOUSE | {field: WAREHOUSE[field].replace(old, new, 1)})
    assert (error.code, error.extra) == ("invalid_request", {"field": field, "line": line})
    assert error.detail.startswith(f"{field}: line {line}: ")
    assert cause in error.detail


def test_mutated_text_is_parsed_or_rejected_without_crash():
    rng, rejected_count = Random(0), 0
    for _ in range(800):
        texts = [re.findall(r"[()]|[^\s()]+", text) for text in LIFT.values()]
        tokens = rng.choice(texts)
        for index in rng.sample(range(len(tokens)), rng.randint(1, 2)):
            if tokens[index] not in "()":
                tokens[index] = rng.choice(["", "()", f"({tokens[index]})", rng.choice(tokens).strip("()")])
        try:
            parse_pddl_problem(*map(" ".join, texts), create_test_deadline())
        except InvalidRequest:
            rejected_count += 1
    assert 300 < rejected_count < 800


def test_parsing_respects_deadline():
    with pytest.raises(TimedOut):
        parse_pddl_problem(DOMAIN, PROBLEM, Deadline.from_timeout(0))


def test_quantified_variable_does_not_capture_parameter():
    domain = """(define (domain d) (:predicates (p ?a) (q ?a ?b) (done))
      (:action go :parameters (?x1)
        :precondition (and (exists (?x) (p ?x)) (exists (?x) (q ?x ?x1))) :effect (done)))"""
    problem = "(define (problem p) (:domain d) (:objects a b) (:init (p a) (q a b)) (:goal (done)))"
    assert call_pddl_endpoint("actions", domain=domain, problem=problem).plan == ["(go b)"]


def test_configured_domain_resolves_by_name_and_affects_fingerprint(tmp_path):
    async def get_fingerprint(service):
        return service.fingerprint

    (tmp_path / "config.yaml").write_text("version: 1\ndomains: {Depot: depot.pddl}")
    settings, file = Settings(config=tmp_path / "config.yaml"), tmp_path / "depot.pddl"
    assert "cannot read" in get_pddl_error("verify", settings, **WAREHOUSE, plan=[]).detail
    file.write_text(DOMAIN.replace(":effect", ":efect", 1))
    assert get_pddl_error("verify", settings, **WAREHOUSE, plan=[]).detail.startswith(
        "domains.Depot: line 10"
    )

    file.write_bytes(f"; caf\xe9\n{DOMAIN}".encode("latin-1"))
    assert "line 1: this is not UTF-8" in get_pddl_error("verify", settings, **WAREHOUSE, plan=[]).detail
    file.write_text(f"; caf\xe9\n{DOMAIN}", "utf-16")
    assert (
        call_pddl_endpoint("verify", settings, domain="depot", problem=PROBLEM, plan=PLAN).verdict.status
        == "verified"
    )
    assert (
        "unknown domain name" in get_pddl_error("actions", settings, domain=str(file), problem=PROBLEM).detail
    )
    before = call_service(settings, get_fingerprint)
    file.write_text(DOMAIN.replace("(total-cost) 3", "(total-cost) 4"))
    assert call_service(settings, get_fingerprint) != before


def test_fields_of_other_worlds_are_rejected():
    assert get_pddl_error("actions", **WAREHOUSE, goals=["(free rover)"]).extra == {"field": "goals"}
    assert get_pddl_error("actions", domain=DOMAIN).detail == "problem: Field required"
    assert get_pddl_error("actions", world="behavior", domain=DOMAIN).extra == {"field": "domain"}


def test_missing_extra_error_names_install_command():
    program = """
import asyncio, sys
sys.modules.update(dict.fromkeys(["fast_downward", "up_fast_downward", "unified_planning"]))
from groundplan import api, errors, service
from groundplan.config.settings import Settings
from groundplan.language.example_index import ExampleIndex
from groundplan.runtime.resources import Resources
running = service.Service(Settings(), Resources(None, None, ExampleIndex()))
try:
    asyncio.run(running.find_actions(api.ActionsRequest(world="pddl", domain="()", problem="()")))
except errors.Unavailable as error:
    print(error.detail)
"""
    assert "[pddl]" in subprocess.check_output([sys.executable, "-c", program], text=True)
