"""The recipe sections that several kinds of recipe share."""

import os
import re
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from groundplan.config.schema import RemoteModel, TemplateName
from groundplan.config.section import Section
from groundplan.hosting import ModelName

_DEFAULT_HEAD_SIZE = 32  # The smallest that vLLM supports.
_SECRET_PARAMETER = re.compile(r"(?:key|token|secret|password|sig|code)$", re.I)


def _reject_fields(fields: dict[str, Any], *names: str, reason: str) -> None:
    if present := [name for name in names if name in fields]:
        raise ValueError(f"{present[0]} cannot be set here, because {reason}")


class Teacher(RemoteModel):
    """The remote model that labels tasks, with its prompt settings, prices and budget."""

    prompt: TemplateName = "auto"
    examples: int = Field(0, ge=0, le=20)
    max_tokens: int = Field(2048, ge=1)
    rounds: int | None = Field(None, ge=1, le=11, description="Default: 8 for actions, else 4.")
    concurrency: int = Field(8, ge=1, le=256)
    input_price: float = Field(ge=0, description="Dollars per million tokens.")
    output_price: float = Field(ge=0)
    budget: float = Field(ge=0, description="Dollars, summed over all runs in one output directory.")

    @model_validator(mode="after")
    def _reject_inline_secrets(self) -> Self:
        """Reject API keys in the recipe, because it is copied to the run directory, which users share."""
        if (
            self.url.username
            or self.url.password
            or any(_SECRET_PARAMETER.search(n) for n, _ in self.url.query_params())
        ):
            raise ValueError(
                "url contains a secret; put it in an environment variable and set api_key_env to its name"
            )
        name = self.api_key_env
        if name and name not in os.environ and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("api_key_env takes the name of a variable, such as TEACHER_KEY, and not the key")
        return self

    @model_validator(mode="after")
    def _reject_length_options(self) -> Self:
        _reject_fields(
            self.options, "max_tokens", "max_completion_tokens", "n", reason="it could exceed the budget"
        )
        return self


class PruningConfig(Section):
    """Pruning of the base model, to a size that a CPU can train."""

    layers: int = Field(ge=1, description="Number of leading layers to keep.")
    width: int | None = Field(None, ge=1, description="Number of highest-norm neurons to keep in each MLP.")
    vocabulary: int = Field(ge=300, description="Maximum size of the vocabulary learned from the examples.")
    hidden: int | None = Field(None, ge=_DEFAULT_HEAD_SIZE, description="Hidden size. Default: the base's.")
    heads: int | None = Field(None, ge=1, description="Attention head count. Default: `hidden` / 32.")

    @property
    def head_count(self) -> int:
        """The number of attention heads of a model that is pruned to `hidden` dimensions."""
        return self.heads or (self.hidden or 0) // _DEFAULT_HEAD_SIZE

    @model_validator(mode="after")
    def _validate_heads(self) -> Self:
        if self.heads and not self.hidden:
            raise ValueError("heads requires hidden")
        if self.hidden and self.hidden % (2 * self.head_count):
            raise ValueError(f"hidden={self.hidden} must be a multiple of twice heads={self.head_count}")
        return self


class Lora(Section):
    """LoRA hyperparameters."""

    rank: int = Field(ge=1)
    alpha: int = Field(gt=0)
    dropout: float = Field(0.05, ge=0, lt=1)
    quantized: bool = Field(False, description="QLoRA: the base is held in 4 bits while training.")


class Stage(Section):
    """The objective and hyperparameters of one training stage."""

    objective: Literal["adaptation", "finetuning", "reasoning", "grpo"]
    learning_rate: float = Field(gt=0)
    epochs: float = Field(1, gt=0)
    steps: int | None = Field(None, ge=1, description="Overrides `epochs`.")
    batch: int = Field(4, ge=1, description="Batch size per device.")
    accumulate: int = Field(1, ge=1)
    warmup: float = Field(0, ge=0, lt=1, description="Fraction of the steps.")
    schedule: Literal["cosine", "linear", "constant_with_warmup"] = "cosine"
    optimizer: Literal["adamw_torch_fused", "adamw_8bit", "muon"] = "adamw_torch_fused"
    beta2: float = Field(0.999, gt=0, lt=1)
    weight_decay: float = Field(0, ge=0)
    samples: int = Field(4, ge=2, description="GRPO: completions sampled per task.")
    entropy_target: float = Field(0, ge=0, description="GRPO: a bonus applies below this token entropy.")

    @model_validator(mode="after")
    def _validate_group_size(self) -> Self:
        if self.objective == "grpo" and self.batch * self.accumulate % self.samples:
            raise ValueError("batch times accumulate must be a multiple of samples")
        return self


class Serve(Section):
    """Additional fields for the hosted model and the route step in serve.yaml."""

    hosted: dict[str, Any] = Field({})
    step: dict[str, Any] = Field({})

    @model_validator(mode="after")
    def _reject_reserved_fields(self) -> Self:
        _reject_fields(self.hosted, "name", "weights", "adapters", reason="serve.yaml must host the student")
        _reject_fields(
            self.step, "model", "prompt", reason="the student must be served with its training prompt"
        )
        return self


class BaseRecipe(Section):
    """Fields common to every kind of recipe."""

    TRAINING_FIELDS: ClassVar[set[str] | None] = None
    """The fields that must be unchanged for a run to resume. None means all fields."""

    version: Literal[1]
    kind: str
    name: ModelName
    base: str = Field(description="A model hub id or a directory.")
    seed: int = 42


class FinetuneRecipe(BaseRecipe):
    """A recipe that fine-tunes a language model in stages."""

    TRAINING_FIELDS = {"base", "shrink", "lora", "zero", "context", "seed", "stages"}  # noqa: RUF012

    shrink: PruningConfig | None = None
    lora: Lora | None = Field(None, description="Without it, all weights are trained.")
    zero: Literal[2, 3] | None = Field(None, description="The DeepSpeed ZeRO stage.")
    context: int = Field(ge=16, description="Prompt and answer, in tokens.")
    held_out: float = Field(0.05, ge=0, lt=1, description="Fraction of tasks excluded from training.")
    stages: list[Stage] = Field(min_length=1)
    serve: Serve = Serve()

    @model_validator(mode="after")
    def _validate_training_method(self) -> Self:
        if self.shrink and self.lora:
            raise ValueError("`shrink` and `lora` are mutually exclusive: a pruned model trains all weights")
        if self.zero == 3 and self.lora and self.lora.quantized:
            raise ValueError("lora.quantized (QLoRA) is incompatible with zero=3; use zero=2")
        if self.zero and any(stage.optimizer == "muon" for stage in self.stages):
            raise ValueError("optimizer=muon needs whole matrices, which `zero` partitions")
        return self
