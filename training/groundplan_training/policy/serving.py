"""The config that serves a policy student. Training uses the same policies, so its prompts are the same."""

from typing import Any

from groundplan_training.common.run_paths import RunPaths
from groundplan_training.common.serving import build_hosting_section
from groundplan_training.policy.recipe import PolicyRecipe

POLICY_TYPES = ("graph_in_graph", "react", "inner_monologue", "saycan", "zero_shot")
MAX_TOKENS = 32


def build_serve_document(run_paths: RunPaths[PolicyRecipe], **options: Any) -> dict[str, Any]:
    """Return the content of serve.yaml for `run_paths`, with `options` added to each of `POLICY_TYPES`."""
    recipe, policies = run_paths.recipe, {}
    for policy_type in POLICY_TYPES:
        policy: dict[str, Any] = {"kind": policy_type, "model": recipe.name, "prompt": "terse"}
        if policy_type != "saycan":
            policy["max_tokens"] = MAX_TOKENS
        if policy_type != "graph_in_graph":
            policy["history_chars"] = recipe.history_chars
        policies[policy_type] = policy | options
    return build_hosting_section(run_paths) | {"episodes": {"policies": policies}}
