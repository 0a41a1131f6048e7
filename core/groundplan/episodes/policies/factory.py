"""Builds the policies listed in the config."""

from collections.abc import Mapping

from groundplan.config.episodes import PLANNER
from groundplan.config.schema import Config
from groundplan.episodes.policies.code_as_policies import CodeAsPolicies
from groundplan.episodes.policies.graph_in_graph import GraphInGraph
from groundplan.episodes.policies.inner_monologue import InnerMonologue
from groundplan.episodes.policies.model_client import PolicyModelClient
from groundplan.episodes.policies.palm_e import PalmE
from groundplan.episodes.policies.planner import PlannerPolicy
from groundplan.episodes.policies.react import ReAct
from groundplan.episodes.policies.sandbox import Sandbox
from groundplan.episodes.policies.saycan import SayCan
from groundplan.episodes.policies.truncation import TruncationTolerantModel
from groundplan.episodes.policies.zero_shot import ZeroShot
from groundplan.episodes.policy import ActionRetriever, Policy
from groundplan.errors import attribute_errors_to_field
from groundplan.language.encoder import SentenceEncoder
from groundplan.models.chain import Model, ModelChain
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.vision.model_client import VisionModelClient


def build_policies(
    config: Config,
    endpoints: Mapping[str, Model],
    encoder: SentenceEncoder | None,
    templates: Templates,
    memory: ActionRetriever | None,
) -> dict[str, Policy]:
    """Return the planner and each policy of `config.episodes.policies`, by name.

    Raises `InvalidRequest` if a policy has a reserved name or lacks a dependency.
    """
    policies: dict[str, Policy] = {PLANNER: PlannerPolicy()}
    vision_client = VisionModelClient(config.vision, endpoints) if config.vision else None
    for name, settings in config.episodes.policies.items():
        models = [endpoints[model] for model in settings.model]
        chain = ModelChain(
            models if settings.kind == "saycan" else [TruncationTolerantModel(model) for model in models]
        )
        model_client = PolicyModelClient(
            settings, chain, templates, encoder, memory if settings.memory else None
        )
        with attribute_errors_to_field(f"episodes.policies.{name}"):
            if name == PLANNER:
                raise ValueError(f"the name {PLANNER!r} is reserved for the built-in policy")
            policies[name] = _create_policy(model_client, vision_client)
    return policies


def _create_policy(model_client: PolicyModelClient, vision_client: VisionModelClient | None) -> Policy:
    match model_client.settings.kind:
        case "graph_in_graph":
            return GraphInGraph(model_client)
        case "react":
            return ReAct(model_client)
        case "zero_shot":
            return ZeroShot(model_client)
        case "saycan":
            return SayCan(model_client)
        case "inner_monologue":
            return InnerMonologue(model_client, vision_client)
        case "palm_e":
            if vision_client is None:
                raise ValueError("palm_e requires a `vision` section in the config")
            return PalmE(model_client, vision_client)
        case "code_as_policies":
            try:
                return CodeAsPolicies(model_client, Sandbox())
            except ImportError:
                raise ValueError(
                    "code_as_policies requires the sandbox: run `pip install 'groundplan[sandbox]'`"
                ) from None
