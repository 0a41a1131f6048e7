"""Schema of the `episodes` section: policies, memory and retention."""

from pydantic import Field

from groundplan.config.memory import MemoryConfig
from groundplan.config.policies import ModelPolicyConfig
from groundplan.config.section import Section
from groundplan.hosting import ModelName

PLANNER = "planner"
DEFAULT_MAX_TRIES = 6


class RetentionConfig(Section):
    """Retention limits for episodes. Sizes refer to the compressed, stored data."""

    ttl_s: int = Field(3600, ge=1, description="An episode expires this long after its last step.")
    steps: int = Field(5000, ge=1, description="The maximum number of steps in one episode.")
    episode_mb: float = Field(16, gt=0, le=256)
    per_key: int = Field(10_000, ge=1, description="Episodes that one API key may have.")
    key_mb: float = Field(128, gt=0, le=2**20)

    @property
    def episode_bytes(self) -> int:
        """`episode_mb` in bytes."""
        return int(self.episode_mb * 2**20)

    @property
    def key_bytes(self) -> int:
        """`key_mb` in bytes."""
        return int(self.key_mb * 2**20)


class EpisodesConfig(Section):
    """The `episodes` section of the config file."""

    policy: ModelName = Field(PLANNER, description="The default for episodes that specify no policy.")
    policies: dict[ModelName, ModelPolicyConfig] = Field({})
    max_tries: int = Field(
        DEFAULT_MAX_TRIES,
        ge=1,
        description="Failures of an action, with no success in between, that exclude it from its episode.",
    )
    memory: MemoryConfig = MemoryConfig()
    keep: RetentionConfig = RetentionConfig()

    @property
    def is_memory_used(self) -> bool:
        """Whether any policy uses trajectory memory."""
        return any(policy.memory for policy in self.policies.values())

    @property
    def model_names(self) -> list[str]:
        """The names of the models that the policies and their memory use."""
        encoders = self.memory.model_names if self.is_memory_used else []
        return [*(name for policy in self.policies.values() for name in policy.model_names), *encoders]
