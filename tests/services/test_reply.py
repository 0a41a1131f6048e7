import pytest

from groundplan_services.reply import Reply, ToolCall, parse_reply

CALL = '<tool_call>\n{"name": "state", "arguments": {"of": "cup"}}\n</tool_call>'
STATE = ToolCall("state", '{"of": "cup"}')

CASES = [
    (" a < b", Reply("", " a < b")),
    ("<think>\n\n</think>\n\nWALK", Reply("", "WALK")),
    ("\n<think>is 1 </ 2?\n</think> yes", Reply("is 1 </ 2?", "yes")),
    ("<think>cut off", Reply("cut off", "")),
    ("<thin", Reply("", "<thin")),
    (f"Let me see.\n{CALL}\n{CALL}", Reply("", "Let me see.", (STATE, STATE))),
    ("<tool_call>[1]</tool_call>", Reply("", "<tool_call>[1]</tool_call>")),
    (f'{CALL}<tool_call>{{"name": "sta', Reply("", '<tool_call>{"name": "sta', (STATE,))),
]


@pytest.mark.parametrize(("text", "reply"), CASES)
def test_parse_reply_splits_text_and_never_retracts_streamed_output(text, reply):
    assert parse_reply(text, finished=True, with_tools=True) == reply
    stages = [parse_reply(text[:end], finished=False, with_tools=True) for end in range(len(text) + 1)]
    for earlier, later in zip(stages, [*stages[1:], reply], strict=True):
        assert later.content.startswith(earlier.content)
        assert later.reasoning.startswith(earlier.reasoning)


def test_tool_call_is_plain_text_without_tools():
    assert parse_reply(CALL, finished=True, with_tools=False) == Reply("", CALL)
