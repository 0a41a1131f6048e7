"""Converts chat messages to tokens, and tokens back to text."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import TemplateError
from transformers import AutoTokenizer

from groundplan_services.protocol import MAX_CONTINUATION_TOKENS, ChatRequest, Message, create_request_error
from groundplan_services.vision import VISION_FAMILIES, VisionConfig

_INCOMPLETE_CHARACTER = "\N{REPLACEMENT CHARACTER}"
_ANSWER_PLACEHOLDER = "groundplan-answer"
_PROMPT_TAIL_LENGTH = 32  # trailing prompt characters that can affect the answer's tokenization


class Prompt(NamedTuple):
    """A rendered chat prompt: its text, its token ids and its preprocessed images."""

    text: str
    tokens: list[int]
    image_inputs: Any = None
    """Engine-specific result of `Engine.preprocess_images`, or None without images."""


class ChatTokenizer:
    """The tokenizer and chat template of the model in `directory`. `vision` is None for a text-only model."""

    def __init__(self, directory: str, vision: VisionConfig | None = None) -> None:
        self._vision = vision
        self._template_tokenizer: Any = AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
        if vision and (template_path := Path(directory, "chat_template.json")).exists():
            self._template_tokenizer.chat_template = json.loads(template_path.read_bytes())["chat_template"]
        if not self._template_tokenizer.chat_template:
            raise ValueError(f"{directory} has no chat template")
        self._tokenizer = self._template_tokenizer.backend_tokenizer
        # A tokenizer saved after training may still truncate and pad to the training length.
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        end_tokens = [self._template_tokenizer.eos_token_id, *_read_end_tokens(Path(directory))]
        self.end_tokens = frozenset(token for token in end_tokens if token is not None)

    def encode_prompt(self, request: ChatRequest) -> Prompt:
        """Render and tokenize the messages of `request`, with one placeholder token per image.

        Raises:
            ApiError: The model does not support images, or its chat template rejects the messages.
        """
        if request.images and not self._vision:
            hint = f"supported model types: {', '.join(VISION_FAMILIES)}"
            raise create_request_error(f"model {request.model!r} does not support images; {hint}", "messages")
        text = self._render_messages(request)
        (tokens,) = self._encode_texts([text])
        self._validate_placeholders(tokens, len(request.images), "messages")
        return Prompt(text, tokens)

    def encode_continuations(self, request: ChatRequest, prompt: Prompt) -> list[list[int]]:
        """Return the token ids of each of `request.continuations` as the answer to `prompt`, including the
        end token.

        Raises:
            ApiError: A continuation exceeds `MAX_CONTINUATION_TOKENS` or contains an image token.
        """
        rendered = self._render_messages(request, Message(role="assistant", content=_ANSWER_PLACEHOLDER))
        before, _, after = rendered.rpartition(_ANSWER_PLACEHOLDER)
        answer_prefix = before.removeprefix(prompt.text) if before.startswith(prompt.text) else ""
        end_tokens = [token for token in self._encode_texts([after])[0] if token in self.end_tokens]
        ending = (end_tokens or sorted(self.end_tokens))[:1]
        tail, texts = (
            prompt.text[-_PROMPT_TAIL_LENGTH:],
            [answer_prefix + text for text in request.continuations or []],
        )
        tail_tokens, *joined = self._encode_texts([tail + text for text in ["", *texts]])
        answers = [
            (
                tokens[len(tail_tokens) :]
                if tokens[: len(tail_tokens)] == tail_tokens
                else self._encode_texts([text])[0]
            )
            + ending
            for text, tokens in zip(texts, joined, strict=True)
        ]
        if not all(1 <= len(answer) <= MAX_CONTINUATION_TOKENS for answer in answers):
            message = f"each continuation must have 1 to {MAX_CONTINUATION_TOKENS} tokens"
            raise create_request_error(message, "continuations")
        self._validate_placeholders([token for answer in answers for token in answer], 0, "continuations")
        return answers

    def _validate_placeholders(self, tokens: list[int], image_count: int, param: str) -> None:
        if not (vision := self._vision):
            return
        for token, expected in ((vision.image_token, image_count), (vision.video_token, 0)):
            if token is not None and tokens.count(token) > expected:
                token_text = self.decode([token], keep_special=True)
                message = f"the text contains {token_text}, which this model reserves for images"
                raise create_request_error(message, param)
        if tokens.count(vision.image_token) < image_count:
            raise create_request_error(
                "the model's chat template omits an image; send it in a message with role 'user'", param
            )

    def _encode_texts(self, texts: list[str]) -> list[list[int]]:
        # Unlike `encode`, `encode_batch` releases the GIL.
        return [encoded.ids for encoded in self._tokenizer.encode_batch(texts, add_special_tokens=False)]

    def _render_messages(self, request: ChatRequest, *answer: Message) -> str:
        messages = (*request.messages, *answer)
        try:
            text: str = self._template_tokenizer.apply_chat_template(
                [message.to_template_message(as_parts=bool(self._vision)) for message in messages],
                tools=request.offered_tools or None,
                enable_thinking=request.chat_template_kwargs.enable_thinking,
                add_generation_prompt=not answer,
                tokenize=False,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise create_request_error(
                f"the model's chat template rejected the messages: {error}", "messages"
            ) from None
        return text

    def decode(self, tokens: list[int], *, keep_special: bool = False) -> str:
        """Return the text of `tokens`. Special tokens are omitted unless `keep_special` is true."""
        return str(self._tokenizer.decode(tokens, skip_special_tokens=not keep_special))


def _read_end_tokens(directory: Path) -> list[int | None]:
    file = directory / "generation_config.json"
    end_tokens = json.loads(file.read_bytes()).get("eos_token_id") if file.exists() else None
    return end_tokens if isinstance(end_tokens, list) else [end_tokens]


class Detokenizer:
    """Incremental decoder. A character can span several tokens, and a token's text can depend on the previous
    token.
    """

    def __init__(self, tokenizer: ChatTokenizer) -> None:
        self._tokenizer = tokenizer
        self._previous: list[int] = []
        self._pending: list[int] = []

    def add_token(self, token: int) -> str:
        """Append `token` and return the newly decoded text, which is empty while a character is
        incomplete.
        """
        self._pending.append(token)
        text = self._tokenizer.decode(self._previous + self._pending)
        if text.endswith(_INCOMPLETE_CHARACTER):
            return ""
        new_text = text[len(self._tokenizer.decode(self._previous)) :]
        if new_text:
            self._previous, self._pending = self._pending, []
        return new_text
