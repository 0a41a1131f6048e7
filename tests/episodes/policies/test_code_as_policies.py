import asyncio
import json
import os
import signal

import pytest

from episodes.policies.support import BACK, FORWARD, GRAB, PolicyAgent
from groundplan.episodes.policies.sandbox import HOST_FUNCTION, ProgramExit, Sandbox
from groundplan.errors import TimedOut
from groundplan.runtime.deadline import Deadline
from support.mock_model import build_choice

KIND = "code_as_policies"
WALK_BACK_PROGRAM = "act('walk back')"


def test_program_resumes_across_steps_with_action_outcomes(mock_server):
    mock_server.set_script(
        "Here you are:\n```python\n"
        "stumbles = 0\n"
        "while not holds('at(robot,door2)'):\n"
        "    stumbles += not act(valid_actions()[0])\n"
        "assert stumbles == 1 and facts() == ['AT(robot, door2)'] and 'door 2' in observation()\n"
        "assert holds('not AT(robot, door0)') and not is_done()\n"
        "act(action='Pick up the cup')\n"
        "```\nGood luck!"
    )
    agent = PolicyAgent(mock_server, KIND)
    sources = {agent.run_step(failed=failed).source for failed in (False, True, False, False)}
    assert (agent.actions, sources, len(mock_server.get_prompts())) == ([FORWARD] * 3 + [GRAB], {"model"}, 1)


def test_undefined_functions_are_generated_during_execution(mock_server):
    mock_server.set_script(
        "print('\N{SNOWMAN}' * 99)\nact('walk back')\nfetch('cup')",
        "```\ndef fetch(thing):\n    advance(2)\n\n    act(f'pick up the {thing}')\n\nfetch('mug')\n```",
        "def advance(doors):\n    for _ in range(doors):\n        act('walk forward')",
    )
    agent = PolicyAgent(mock_server, KIND)
    assert [agent.run_step().action for _ in range(4)] == [BACK, FORWARD, FORWARD, GRAB]
    assert [
        "`fetch('cup')`" in mock_server.get_prompts()[1],
        "`advance(2)`" in mock_server.get_prompts()[2],
    ] == [
        True,
        True,
    ]


def test_function_generation_depth_is_bounded(mock_server):
    mock_server.set_script("f0()", *(f"def f{n}():\n    f{n + 1}()" for n in range(5)))
    decision = PolicyAgent(mock_server, KIND, depth=2, retries=0).run_step()
    assert (decision.source, len(mock_server.get_prompts())) == ("planner", 3)
    assert "f2 is not defined" in decision.reason


def test_failed_function_generation_is_not_repeated(mock_server):
    mock_server.set_script("fetch()", "Sorry.")
    assert (PolicyAgent(mock_server, KIND, retries=0).run_step().source, len(mock_server.get_prompts())) == (
        "planner",
        2,
    )


def test_replay_is_deterministic_for_random_and_time(mock_server):
    mock_server.set_script(
        "import random, time\nwhile True:\n    holds(f'{random.random()} {time.time()}')\n    "
        + WALK_BACK_PROGRAM
    )
    agent = PolicyAgent(mock_server, KIND)
    assert ([agent.run_step().action for _ in range(3)], len(mock_server.get_prompts())) == ([BACK] * 3, 1)


@pytest.mark.parametrize(
    ("program", "told"),
    [
        ("act(", "SyntaxError"),
        (build_choice("```python\nact('walk forward')\nfor", "length"), "SyntaxError"),
        ("x = 1 / 0", "ZeroDivisionError: division by zero\nat: x = 1 / 0"),
        ("act('fly')", "'fly' is not a valid action now"),
        ("act(['walk back'])", "must be a string"),
        ("x = 1", "the goal is not reached"),
        ("while True: pass", "TimeoutError"),
        ("x = [0] * 10**9", "MemoryError"),
        ("print('x' * 10**6)", "MemoryError"),
        ("def f(): f()\nf()", "RecursionError"),
        ("raise ValueError('x' * 10**6)", "ValueError: xxx"),
        ("for n in range(999): holds(str(n) * 300)", "more than can be kept"),
        pytest.param("x = 1\n" * 5000, "longer than", id="long"),
        ("import socket", "ModuleNotFoundError"),
        ("import subprocess", "ModuleNotFoundError"),
    ],
)
def test_program_error_is_fed_back_to_model(mock_server, program, told):
    mock_server.set_script(program, WALK_BACK_PROGRAM)
    assert PolicyAgent(mock_server, KIND).run_step()[:2] == (BACK, "model")
    assert told in mock_server.get_prompts()[1].partition("It has stopped.")[2]
    assert len(mock_server.get_prompts()[1]) < 25_000


@pytest.mark.parametrize(
    "reach",
    [
        "open({file!r}).read()",
        "open({file!r}, 'w').write('gone')",
        "pathlib.Path({file!r}).read_text()",
        "pathlib.Path({file!r}).unlink()",
        "os.getenv('CUP_NOTE')",
        "os.environ['CUP_NOTE']",
    ],
)
def test_sandbox_denies_file_and_environment_access(mock_server, tmp_path, monkeypatch, reach):
    (file := tmp_path / "note.txt").write_text("walk forward")
    monkeypatch.setenv("CUP_NOTE", "walk forward")
    mock_server.set_script(f"import os, pathlib\nact({reach.format(file=str(file))})", WALK_BACK_PROGRAM)
    agent = PolicyAgent(mock_server, KIND)
    assert (agent.run_step().action, agent.get_stage_outcomes("tool")) == (BACK, ["failed", "ok"])
    assert file.read_text() == "walk forward"


def test_exhausted_retries_trigger_fallback_and_keep_feedback(mock_server):
    mock_server.set_script("1 / 0", "1 / 0", WALK_BACK_PROGRAM)
    agent = PolicyAgent(mock_server, KIND, retries=1)
    assert [agent.run_step().source, agent.run_step().source] == ["planner", "model"]
    assert "ZeroDivisionError" in mock_server.get_prompts()[2]
    assert "ZeroDivisionError" not in json.dumps(agent.policy_state)


def get_interpreter_processes():
    psutil = pytest.importorskip("psutil")
    return [child for child in psutil.Process().children() if child.name() == "monty"]


def test_interpreter_crash_only_terminates_program():
    def kill_interpreter(function, argument):
        [interpreter] = get_interpreter_processes()
        os.kill(interpreter.pid, signal.SIGKILL)

    stop = asyncio.run(
        Sandbox().run_program(f"{HOST_FUNCTION}('facts', '')", kill_interpreter, Deadline.from_timeout(30))
    )
    assert stop == ProgramExit("It crashed the interpreter.")


def test_busy_program_does_not_block_event_loop_and_times_out():
    async def run_scenario():
        run = asyncio.create_task(
            Sandbox().run_program("while True: pass", print, Deadline.from_timeout(0.2))
        )
        with pytest.raises(TimedOut):  # If it blocked the loop, the sandbox limit would end it first.
            await run

    asyncio.run(run_scenario())
