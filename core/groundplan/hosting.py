"""The config file's `hosted` list: the models that this service runs, and their resources."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

# The remainder covers memory that vLLM does not account for, such as each process's CUDA context.
USABLE_GPU_MEMORY = 0.9

Engine = Literal["vllm", "transformers"]
ModelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._/-]*$", max_length=128)]


class Weights(BaseModel):
    """The location of a model's weights."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    weights: str = Field(min_length=1, description="A model hub id or a directory. Safetensors only.")
    revision: str | None = Field(None, description="A branch, tag or commit on the hub.")


class Adapter(Weights):
    """A LoRA adapter in PEFT format. A plain string is shorthand for `weights`."""

    @model_validator(mode="before")
    @classmethod
    def _accept_plain_string(cls, value: Any) -> Any:
        return {"weights": value} if isinstance(value, str) else value


class HostedModel(Weights):
    """One base model with its adapters: one Ray Serve deployment, unless it shares a `deployment`."""

    name: ModelName
    adapters: dict[ModelName, Adapter] = Field(default_factory=dict)
    engine: Engine | Literal["graph"] = Field("transformers", description="`graph`: a graph encoder.")
    context: int | None = Field(
        None, ge=16, description="Prompt and answer, in tokens. Default: the model's."
    )
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"

    gpu: float = Field(0, ge=0, description="A fraction of one GPU, or whole ones. vLLM's default: whole.")
    tensor_parallel: int = Field(1, ge=1, description="GPUs that one replica is split over. vLLM only.")
    threads: int | None = Field(None, ge=1, description="CPU cores for each replica.")

    deployment: ModelName | None = Field(None, description="Small CPU models with one value share a process.")
    min_replicas: int = Field(1, ge=1)
    max_replicas: int = Field(1, ge=1, description="Default: `min_replicas`, which turns autoscaling off.")
    max_running: int = Field(16, ge=1, description="The maximum number of concurrent requests per replica.")
    max_queued: int = Field(64, ge=0, description="Requests that may wait for a replica. More get a 503.")

    vllm_args: dict[str, Any] = Field(default_factory=dict, description="Further vLLM engine arguments.")
    processor_args: dict[str, Any] = Field(
        default_factory=dict, description="Options for a vision-language model's image processor."
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_dependent_defaults(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        defaults = {"max_replicas": value.get("min_replicas", 1)}
        if value.get("engine") == "vllm":
            defaults["gpu"] = value.get("tensor_parallel", 1)
        return defaults | value

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.name in self.adapters:
            raise ValueError(f"the adapter {self.name!r} has the name of its base model")
        if self.max_replicas < self.min_replicas:
            raise ValueError("max_replicas is below min_replicas")
        if self.engine != "vllm" and (self.tensor_parallel > 1 or self.vllm_args):
            raise ValueError("tensor_parallel and vllm_args need `engine: vllm`")
        if self.engine == "graph" and (self.adapters or self.context or self.gpu or self.dtype != "auto"):
            raise ValueError("adapters, context, dtype and gpu are not for `engine: graph`")
        if max(self.gpu, 1) != self.tensor_parallel:
            raise ValueError("gpu must be at most 1 without tensor_parallel, and equal to it otherwise")
        if self.deployment and (self.engine != "transformers" or self.gpu):
            raise ValueError("deployment needs `engine: transformers` and `gpu: 0`")
        if reserved := sorted(self.vllm_args.keys() & _RESERVED_VLLM_ARGS):
            raise ValueError(f"vllm_args may not set {', '.join(reserved)}")
        return self

    @property
    def served_names(self) -> list[str]:
        """The OpenAI model names that this deployment serves."""
        return [self.name, *self.adapters]

    @property
    def capacity(self) -> int:
        """The maximum number of running and queued requests. Further requests are rejected."""
        return self.max_running * self.max_replicas + self.max_queued

    @property
    def gpu_memory_fraction(self) -> float:
        """The fraction of each assigned GPU's memory that a replica may use."""
        return round(USABLE_GPU_MEMORY * min(self.gpu, 1), 4)


# These are derived from other fields, or could load something other than validated safetensors.
_RESERVED_VLLM_ARGS = {
    "dtype",
    "enable_lora",
    "gpu_memory_utilization",
    "load_format",
    "max_lora_rank",
    "max_model_len",
    "model",
    "tensor_parallel_size",
    "trust_remote_code",
}


def require_distinct_names(hosted: Sequence[HostedModel]) -> None:
    """Raise ValueError if a served name occurs twice in `hosted`, or a deployment's name has two meanings.

    All hosted models share one base URL.
    """
    counts = Counter(name for model in hosted for name in model.served_names)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"hosted model names are used twice: {', '.join(repeated)}")
    group_by_deployment(hosted)


def group_by_deployment(hosted: Sequence[HostedModel]) -> list[list[HostedModel]]:
    """Return the models of each deployment in `hosted`.

    Raise ValueError if those of one deployment differ in their process settings.
    """
    groups: dict[str, list[HostedModel]] = {}
    for model in hosted:
        groups.setdefault(model.deployment or model.name, []).append(model)
    for name, models in groups.items():
        for field in ("deployment", "threads", "min_replicas", "max_replicas"):
            if len({getattr(model, field) for model in models}) > 1:
                raise ValueError(f"the models of the deployment {name!r} differ in {field}")
    return list(groups.values())


class CheckResult(NamedTuple):
    """The result of one `groundplan doctor` check."""

    name: str
    ok: bool
    detail: str
