"""Builds queries from config sections, and records which sampling options the user left unset.

The defaults (temperature 0 and a small `max_tokens`) suit hosted finetunes. They are not sent to a remote
model: thinking counts towards the limit, and some reasoning models loop at temperature 0.
"""

from groundplan.config.policies import ModelPolicyConfig
from groundplan.config.schema import ModelStep
from groundplan.config.vision import VisionConfig
from groundplan.models.wire import Query

REASONING_MAX_TOKENS = 32_768
"""The limit for a remote model that needs an explicit one. OpenAI advises at least 25,000."""

DEFAULT_QUERY = Query([], unset_fields=frozenset({"temperature", "max_tokens"}))
"""The template for calls that have no sampling options in the config, such as a critic's."""


def build_query_template(section: ModelStep | ModelPolicyConfig | VisionConfig) -> Query:
    """Return a query without messages that has the sampling options of `section`.

    Voting sets the temperature to 1 unless `section` specifies one.
    """
    configured = section.model_dump(exclude_unset=True, exclude_none=True)
    if configured.get("vote"):
        configured.setdefault("temperature", 1)
    return Query(
        [],
        configured.get("temperature", 0),
        configured.get("top_p"),
        section.max_tokens,
        configured.get("thinking"),
        unset_fields=DEFAULT_QUERY.unset_fields.difference(configured),
    )
