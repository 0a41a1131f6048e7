"""The service's settings. Each is also a `GROUNDPLAN_*` environment variable."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AnyHttpUrl, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from groundplan.api import convert_validation_error
from groundplan.config.section import omit_schema_default

_REMOTE_MODEL_DEADLINE_S = 300
_RATE = re.compile(r"off|[1-9]\d{0,11}\s*(/|per)\s*([1-9]\d{0,5})?\s*(second|minute|hour|day)s?", re.ASCII)


def _split_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _normalize_choice(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _validate_rate_limit(text: str) -> str:
    if not _RATE.fullmatch(rate := text.strip().lower()):
        raise ValueError("write a rate such as 100/second, 5000/minute or 100000/hour, or `off`")
    return rate


class Settings(BaseSettings):
    """Process-level options, read from keyword arguments and the environment."""

    model_config = SettingsConfigDict(env_prefix="GROUNDPLAN_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: int = Field(1, ge=1)
    api_keys: Annotated[list[SecretStr], NoDecode, BeforeValidator(_split_commas)] = []
    redis_url: SecretStr | None = None
    cache_ttl_s: int = Field(3600, ge=1)
    scene_ttl_s: int = Field(900, ge=1)
    deadline_s: float = Field(
        60,
        gt=0,
        description="If unset: 300 if a remote model is in use, else 60.",
        json_schema_extra=omit_schema_default,
    )
    rate_limit: Annotated[str, AfterValidator(_validate_rate_limit)] = "5000/second"
    max_in_flight: int = Field(1024, ge=1)
    log_format: Annotated[Literal["json", "text"], BeforeValidator(_normalize_choice)] = "json"
    log_level: Annotated[Literal["info", "warning", "error"], BeforeValidator(_normalize_choice)] = "info"

    profile: Literal["embedded", "cpu", "gpu"] = "embedded"
    config: Path | None = None
    model_url: AnyHttpUrl | None = None
    model: str | None = None
    hosted_url: str | None = Field(None, pattern=r"^https?://[^/\s]+\S*$")
    vision: bool | None = None

    offline: bool = False
    eai_wheel: Path | None = None
    bddl_archive: Path | None = None
    encoder_dir: Path | None = None
    examples: Path | None = None

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Return the settings from the environment, overridden by the `options` that are not None.

        Raise InvalidRequest for an invalid value.
        """
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            raise convert_validation_error(error, cls.model_fields) from None

    def get_deadline_s(self, *, has_remote_model: bool) -> float:
        """Return `deadline_s`, or if it is unset and `has_remote_model`, time for a reasoning model."""
        is_default = "deadline_s" not in self.model_fields_set
        return _REMOTE_MODEL_DEADLINE_S if has_remote_model and is_default else self.deadline_s

    def to_environment(self) -> dict[str, str]:
        """Return the environment variables from which `from_options` reproduces these settings."""
        return {
            f"GROUNDPLAN_{name.upper()}": _format_variable_value(value)
            for name, value in self
            if value is not None and name in self.model_fields_set
        }


def _format_variable_value(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_format_variable_value, value))
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)
