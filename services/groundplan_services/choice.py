"""Accumulates the tokens of one sample into an entry of OpenAI's `choices` list."""

import secrets
from typing import Any

from groundplan_services.engines import FinishReason, Token
from groundplan_services.protocol import MIN_LOGPROB, ChatRequest
from groundplan_services.reply import THINK_START, Reply, parse_reply, strip_partial_marker
from groundplan_services.tokenizer import ChatTokenizer, Detokenizer, Prompt


class Choice:
    """Sample number `index` of `request`: detokenizes generated tokens and applies the request's stop
    strings.
    """

    def __init__(self, index: int, request: ChatRequest, prompt: Prompt, tokenizer: ChatTokenizer) -> None:
        self.index = index
        self.tokens: list[Token] = []
        self.finish_reason: FinishReason | None = None
        self._request = request
        self._tokenizer = tokenizer
        self._detokenizer = Detokenizer(tokenizer)
        # Some templates open the think block themselves.
        self._think_prefix = THINK_START if prompt.text.rstrip().endswith(THINK_START) else ""
        self._text = ""
        self._emitted_reply = Reply()
        self._emitted_token_count = 0

    def add_token(self, token: Token) -> None:
        """Append `token` and set `finish_reason` if it ends the sample or completes a stop string."""
        self.tokens.append(token)
        self.finish_reason = token.finish_reason
        if token.finish_reason == "stop":  # The end token is not part of the text.
            return
        previous_length = len(self._text)
        self._text += self._detokenizer.add_token(token.id)
        stop_positions = (
            self._text.find(stop, max(0, previous_length - len(stop) + 1)) for stop in self._request.stop
        )
        if positions := [position for position in stop_positions if position >= 0]:
            self._text, self.finish_reason = self._text[: min(positions)], "stop"

    @property
    def has_new_tokens(self) -> bool:
        """Whether tokens were added since the last call of `emit_entry`."""
        return len(self.tokens) > self._emitted_token_count

    def emit_entry(self) -> dict[str, Any]:
        """Return a `choices` entry with the output since the last call: a stream delta, or the complete
        message.
        """
        request, finished = self._request, self.finish_reason is not None
        text = self._think_prefix + (
            self._text if finished else strip_partial_marker(self._text, request.stop)
        )
        reply = parse_reply(text, finished=finished, with_tools=bool(request.offered_tools))
        logprobs = None
        if request.logprobs:
            logprobs = {
                "content": [
                    self._build_logprob_entry(token) for token in self.tokens[self._emitted_token_count :]
                ]
            }
        entry = {
            "index": self.index,
            "delta" if request.stream else "message": self._build_message(reply),
            "logprobs": logprobs,
            "finish_reason": "tool_calls"
            if reply.calls and self.finish_reason == "stop"
            else self.finish_reason,
        }
        self._emitted_reply, self._emitted_token_count = reply, len(self.tokens)
        return entry

    def _build_message(self, reply: Reply) -> dict[str, Any]:
        message: dict[str, Any] = {} if self._emitted_token_count else {"role": "assistant"}
        message["content"] = reply.content[len(self._emitted_reply.content) :]
        if reasoning := reply.reasoning[len(self._emitted_reply.reasoning) :]:
            message["reasoning_content"] = reasoning
        if reply.calls:
            message["content"] = message["content"] or None
            message["tool_calls"] = [
                {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": call._asdict()}
                | ({"index": index} if self._request.stream else {})
                for index, call in enumerate(reply.calls)
            ]
        return message

    def _build_logprob_entry(self, token: Token) -> dict[str, Any]:
        top = [self._format_token_logprob(*option) for option in token.top_logprobs]
        return self._format_token_logprob(token.id, token.logprob) | {"top_logprobs": top}

    def _format_token_logprob(self, token: int, logprob: float) -> dict[str, Any]:
        text = self._tokenizer.decode([token], keep_special=True)
        return {"token": text, "logprob": max(MIN_LOGPROB, logprob), "bytes": list(text.encode())}
