"""Dish specifications and their conversion to goals."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from groundplan.worlds.robotouille.goal import MAX_VARIABLES, Goal, VariableSpec, check_goal_size
from groundplan.worlds.robotouille.vocabulary import Atom

OUTER_LAYERS = {"sandwich": ("bread", "bread"), "burger": ("bottombun", "topbun")}
VEGETABLES = ("lettuce", "tomato", "onion", "potato")
MEATS = ("patty", "chicken")


class Ingredient(NamedTuple):
    """One ingredient of a dish: its `kind` and its required states."""

    kind: str
    states: tuple[str, ...] = ()
    """A subset of `iscut`, `iscooked` and `isfried`."""
    is_whole: bool = False
    is_optional: bool = False


class Dish(NamedTuple):
    """One dish to prepare."""

    form: str
    """`sandwich`, `burger`, `soup`, or `side` for a single ingredient."""
    ingredients: tuple[Ingredient, ...]
    is_ordered: bool = False
    """Whether `ingredients` must be stacked in the listed order, bottom first."""


def build_goal(dishes: Sequence[Dish], text: str) -> Goal:
    """Return the goal, with the description `text`, that holds when `dishes` are served.

    Each dish gets its own table, because a table holds one stack or one bowl.
    """
    variables: dict[str, VariableSpec] = {}
    goal_conditions: list[Atom] = []

    def add_variable(ingredient: Ingredient) -> str:
        variable = f"?{len(variables) + 1}"
        variables[variable] = VariableSpec(ingredient.kind, None, ingredient.is_whole, ingredient.is_optional)
        goal_conditions.extend((state, variable) for state in ingredient.states)
        return variable

    for form, ingredients, is_ordered in dishes:
        if form == "soup":
            water, bowl, table = (add_variable(Ingredient(kind)) for kind in ("water", "bowl", "table"))
            goal_conditions += [("in", water, bowl), ("isboiling", water), ("container_at", bowl, table)]
            goal_conditions += [
                ("addedto", variable, water) for variable in list(map(add_variable, ingredients))
            ]
            continue
        if form in OUTER_LAYERS:
            ingredients = (Ingredient(OUTER_LAYERS[form][0]), *ingredients, Ingredient(OUTER_LAYERS[form][1]))
        table, layers = add_variable(Ingredient("table")), list(map(add_variable, ingredients))
        goal_conditions += [("item_on", layers[0], table), ("clear", layers[-1])]
        if is_ordered or (len(layers) <= 3 and not any(each.is_optional for each in ingredients)):
            goal_conditions += [("atop", upper, lower) for lower, upper in pairwise(layers)]
        else:
            goal_conditions += [("item_at", layer, table) for layer in layers[1:]]
    check_goal_size(len(variables), "objects", MAX_VARIABLES)
    return Goal(text, tuple(goal_conditions), variables)
