"""Tokenizes examples with the chat template that the hosted model uses."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

from transformers import AutoTokenizer

from groundplan.errors import create_field_error
from groundplan.models.wire import Message

_IGNORE_INDEX = -100


class Example(Protocol):
    """The fields of a training example that are tokenized."""

    @property
    def lesson(self) -> str:
        """The example's type. `adaptation` puts the loss on the prompt too."""

    @property
    def prompt(self) -> list[Message]:
        """The messages that the model reads."""

    @property
    def completion(self) -> str:
        """The expected reply."""


class EncodedExample(NamedTuple):
    """Token ids of an example's prompt and completion."""

    prompt: list[int]
    completion: list[int]


class ExampleEncoder:
    """Tokenizes examples with the tokenizer of `model`.

    Raises `InvalidRequest` if it has no chat template.
    """

    def __init__(self, model: str) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(model)
        if not self.tokenizer.chat_template:
            raise create_field_error("base", f"{model} has no chat template")

    def encode(self, example: Example) -> EncodedExample:
        """Return the token ids of the prompt and the completion of `example`."""
        conversation = [*example.prompt, {"role": "assistant", "content": example.completion}]
        prompt_text, full_text = (
            self.tokenizer.apply_chat_template(
                messages,
                add_generation_prompt=messages is not conversation,
                enable_thinking=False,
                tokenize=False,
            )
            for messages in (example.prompt, conversation)
        )
        # Some templates drop the empty think block when an answer follows. The prompt must match serving.
        start = (
            len(prompt_text) if full_text.startswith(prompt_text) else full_text.rindex(example.completion)
        )
        parts = self.tokenizer([prompt_text, full_text[start:]], add_special_tokens=False, verbose=False)
        return EncodedExample(*parts["input_ids"])

    def build_training_row(self, example: Example) -> dict[str, list[int]]:
        """Return `input_ids` and `labels` for `example`.

        The loss covers the whole sequence for domain adaptation, and only the completion otherwise.
        """
        prompt, completion = self.encode(example)
        prompt_labels = prompt if example.lesson == "adaptation" else [_IGNORE_INDEX] * len(prompt)
        return {"input_ids": prompt + completion, "labels": prompt_labels + completion}

    def compute_max_completion_tokens(self, examples: Iterable[Example]) -> int:
        """Return 1.5 times the token count of the longest completion in `examples`, plus 8."""
        answers = list({example.completion for example in examples})
        max_length = max(
            map(len, self.tokenizer(answers, add_special_tokens=False, verbose=False)["input_ids"])
        )
        return max_length * 3 // 2 + 8
