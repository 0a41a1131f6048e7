"""Defaults that an order implies: a burger has a patty, meat is cooked, and vegetables between
bread are cut.
"""

from dataclasses import dataclass, field
from itertools import accumulate, chain, zip_longest
from typing import NamedTuple

from groundplan.worlds.robotouille.dishes import MEATS, OUTER_LAYERS, VEGETABLES, Dish, Ingredient
from groundplan.worlds.robotouille.goal import MAX_VARIABLES, check_goal_size


class IngredientMention(NamedTuple):
    """An ingredient as an order mentions it, before defaults are applied."""

    kind: str
    states: frozenset[str] = frozenset()
    """State predicates, or `whole` or `raw`."""
    amount: int | None = None
    is_side: bool = False
    """Whether it is a side dish, which is never an ingredient of another dish."""


@dataclass
class DishRequest:
    """One parsed dish of an order, before defaults are applied."""

    noun: str
    count: int = 1
    layers: int = 1
    """The multiplier of meat and cheese: 2 for a double."""
    named: list[IngredientMention] = field(default_factory=list)
    """The ingredients before the dish noun."""
    listed: list[IngredientMention] = field(default_factory=list)
    """The ingredients after `with`. They refine those in `named` of the same kind."""
    order: str = ""
    first: str = ""


def build_dish(request: DishRequest) -> Dish:
    """Return the dish for `request` with defaults applied.

    Raises `ValueError` if it is ambiguous or contradictory.
    """
    form = "burger" if request.noun.endswith("burger") else request.noun
    if form == "side":
        [mention] = request.listed
        if not mention.states and mention.kind not in MEATS:
            raise ValueError(f"the order does not specify how to prepare the {mention.kind}")
        return Dish(form, (_build_ingredient(mention, form),))
    mentions = _merge_mentions(request)
    if not mentions:
        raise ValueError(f"the order does not specify the ingredients of the {form}")
    if request.layers > 1 and not any(mention.kind in (*MEATS, "cheese") for mention in mentions):
        raise ValueError(f"the order does not specify which ingredient the {form} has {request.layers} of")
    if request.order and len(mentions) > len(request.listed) and request.order != "interleaved":
        raise ValueError(f"the layer order omits the {mentions[0].kind}")
    check_goal_size(sum(mention.amount or 1 for mention in mentions), "ingredients", MAX_VARIABLES)
    if form == "soup":
        mentions = list(accumulate(mentions, _inherit_cut_state))
    groups = [[_build_ingredient(mention, form)] * (mention.amount or 1) for mention in mentions]
    if request.order == "interleaved":
        if request.first and request.first not in (mention.kind for mention in mentions):
            raise ValueError(
                f"the {form} must start with {request.first}, which is not among its ingredients"
            )
        groups.sort(key=lambda group: group[0].kind != request.first)
        return Dish(form, tuple(filter(None, chain(*zip_longest(*groups)))), is_ordered=True)
    layers = list(chain(*groups))
    # "A burger with lettuce and onion rings" may be a complete ingredient list, so the patty is optional.
    if (
        request.noun == "burger"
        and request.listed
        and not (request.named or _has_meat(request) or request.layers > 1)
    ):
        layers[0] = layers[0]._replace(is_optional=True)
    return Dish(form, tuple(layers[:: -1 if request.order == "downwards" else 1]), bool(request.order))


def _inherit_cut_state(previous: IngredientMention, mention: IngredientMention) -> IngredientMention:
    """Return `mention` with the cut state of `previous` if it has none: in `chopped onion and potato`, both
    are chopped.
    """
    if mention.states or mention.amount or mention.kind not in VEGETABLES:
        return mention
    return mention._replace(states=previous.states & {"iscut", "whole"})


def _has_meat(request: DishRequest) -> bool:
    return any(mention.kind in MEATS for mention in request.named + request.listed)


def _merge_mentions(request: DishRequest) -> list[IngredientMention]:
    """Return the implied ingredients of `request`, then those only in `named`, then those in `listed`."""
    named = list(request.named)
    if request.noun == "cheeseburger" and all(mention.kind != "cheese" for mention in named):
        named.insert(0, IngredientMention("cheese"))
    has_own_meat = any(mention.kind in MEATS for mention in named)
    if request.noun.endswith("burger") and not (
        _has_meat(request) if request.noun == "burger" else has_own_meat
    ):
        named.insert(0, IngredientMention("patty"))
    listed = list(request.listed)
    unlisted = []
    for mention in named:
        if request.layers > 1 and mention.kind in (*MEATS, "cheese"):
            mention = mention._replace(amount=request.layers)
        matching_indices = [index for index, other in enumerate(listed) if other.kind == mention.kind]
        for index in matching_indices:
            count = listed[index].amount or (mention.amount if len(matching_indices) == 1 else None)
            listed[index] = IngredientMention(mention.kind, listed[index].states | mention.states, count)
        if not matching_indices:
            unlisted.append(mention)
    return unlisted + listed


def _build_ingredient(mention: IngredientMention, form: str) -> Ingredient:
    kind, states = mention.kind, set(mention.states)
    if {"whole", "iscut"} <= states or ("raw" in states and states & {"iscooked", "isfried"}):
        raise ValueError(f"the order requires {kind} in two mutually exclusive states")
    if kind in VEGETABLES and form in OUTER_LAYERS and "whole" not in states:
        states.add("iscut")
    if kind in MEATS and form != "soup" and not states & {"raw", "isfried"}:
        states.add("iscooked")
    return Ingredient(kind, tuple(sorted(states - {"whole", "raw"})), is_whole="whole" in states)
