"""Generates random Robotouille tasks without benchmark data."""

from collections import Counter
from math import ceil
from random import Random

from groundplan.worlds.robotouille.dishes import MEATS, OUTER_LAYERS, VEGETABLES, Dish, Ingredient, build_goal
from groundplan.worlds.robotouille.simulator import KitchenSimulator
from groundplan.worlds.robotouille.state import State
from groundplan.worlds.robotouille.vocabulary import TYPE_BY_KIND, Atom

_STATE_ADJECTIVES = {"iscut": "cut", "iscooked": "cooked", "isfried": "fried"}
_STATION_BY_STATE = {"iscut": "board", "iscooked": "stove", "isfried": "fryer"}
_FOODS = [kind for kind, type_ in TYPE_BY_KIND.items() if type_ == "item"]
_STATIONS = ("table", "board", "stove", "fryer", "sink")
_CUT, _COOKED, _FRIED = ("iscut",), ("iscooked",), ("isfried",)
_FILLINGS = [
    *(Ingredient(kind, _CUT) for kind in ("lettuce", "tomato", "onion")),
    *(Ingredient("cheese"), Ingredient("onion", _CUT + _FRIED)),
]

ObjectSpec = tuple[str, tuple[str, ...]]
"""An object kind and the unary predicates that initially hold for it."""


def generated_kitchens(count: int, seed: int | str) -> list[KitchenSimulator]:
    """Return `count` simulators, each with one to three dishes and some distractor objects.

    Each task depends only on `seed` and its index, not on `count`.
    """
    kitchens = []
    for index in range(count):
        rng = Random(f"{seed}/{index}")
        dishes = [_sample_dish(rng) for _ in range(rng.choice((1, 1, 1, 2, 2, 3)))]
        kitchens.append(generate_kitchen(dishes, rng, f"generated/{seed}/{index}"))
    return kitchens


def generate_synchronous_kitchen(seed: str) -> KitchenSimulator:
    """Return the simulator for `seed` with one or two sandwiches or burgers that need no cooking.

    Spare meat is raw, objects seldom start stacked, and every station may be occupied.
    """
    rng = Random(seed)
    dishes = [_sample_synchronous_dish(rng)]
    if rng.random() < 0.35:
        dishes.append(rng.choice((dishes[0], _sample_synchronous_dish(rng))))
    required, appliances = _list_required_objects(dishes, rng, cooked_probability=1)
    kinds = [kind for kind, _ in required]
    spare_kinds = [rng.choice(rng.choice((kinds, _FOODS))) for _ in range(rng.randint(0, 4))]
    object_specs = required + [(kind, _get_capability_predicates(Ingredient(kind))) for kind in spare_kinds]
    stations = ["table"] * (len(dishes) + 1) + ["board"] * ("board" in appliances)
    stations += rng.choices(
        _STATIONS,
        (rng.choice((2, 5, 12)), 1, 1, 1, 1),
        k=len(object_specs) + rng.randint(0, 3) - len(stations),
    )
    state = _sample_layout(object_specs, stations, rng, 0, (0, 0, 0, 0, 0, 0.2))
    return _create_simulator(f"synchronous/{seed}", dishes, state, len(required))


def generate_kitchen(dishes: list[Dish], rng: Random, name: str) -> KitchenSimulator:
    """Return a simulator called `name` for `dishes`, with a layout sampled with `rng`."""
    object_specs, stations = _list_required_objects(dishes, rng, cooked_probability=0.3)
    required_count = len(object_specs)
    for _ in range(rng.randint(0, 4)):
        kind = rng.choice(
            (rng.choice(_FOODS), rng.choice([kind for kind, _ in object_specs if kind in _FOODS]))
        )
        object_specs.append(
            (
                kind,
                _get_capability_predicates(Ingredient(kind, _CUT))
                if kind in VEGETABLES and rng.random() < 0.5
                else (),
            )
        )
    stations += rng.choices(_STATIONS, k=rng.randint(0, 3))
    stations += ["table"] * max(0, len(object_specs) + rng.randint(-1, 3) - len(stations))
    state = _sample_layout(object_specs, stations, rng, 1, (0, 0, 0.3))
    return _create_simulator(name, dishes, state, required_count)


def _create_simulator(name: str, dishes: list[Dish], state: State, required_count: int) -> KitchenSimulator:
    """Return a simulator whose step limit is 1.5 times an estimate of the sequential plan length."""
    goal = build_goal(dishes, _describe_dishes(dishes))
    operation_count = sum(
        atom[0] in _STATE_ADJECTIVES or atom[0] in ("in", "isboiling") for atom in goal.conditions
    )
    stacked_count = sum(len(stack[1:]) for stack in state.stacks.values())
    return KitchenSimulator(
        name,
        state,
        goal.to_task_format(state),
        ceil(1.5 * (4 * (required_count + stacked_count + 1) + 7 * operation_count)),
    )


def _sample_dish(rng: Random) -> Dish:
    form = rng.choice(("sandwich", "sandwich", "burger", "burger", "soup", "side"))
    if form == "side":
        return Dish(form, (Ingredient(rng.choice(("potato", "onion")), _CUT + _FRIED),))
    if form == "soup":
        kinds = rng.sample(VEGETABLES[1:], rng.randint(1, 2))
        return Dish(
            form,
            tuple(rng.choice((Ingredient(kind, _CUT), Ingredient(kind, is_whole=True))) for kind in kinds),
        )
    fillings = rng.sample(_FILLINGS, rng.randint(0, 2))
    if form == "burger":
        fillings.append(Ingredient("patty", _COOKED))
    elif not fillings or rng.random() < 0.5:
        fillings.append(Ingredient("chicken", rng.choice((_COOKED, _COOKED, _FRIED))))
    rng.shuffle(fillings)
    return Dish(form, tuple(fillings), is_ordered=len(fillings) > 1 and rng.random() < 0.25)


def _sample_synchronous_dish(rng: Random) -> Dish:
    form = rng.choice(("sandwich", "burger"))
    meat, cheese = Ingredient("patty" if form == "burger" else "chicken", _COOKED), Ingredient("cheese")
    if form == "burger" and rng.random() < 0.2:
        return Dish(form, (meat, cheese) * rng.choice((1, 2, 2)), is_ordered=True)
    has_meat = form == "burger" or rng.random() < 0.4
    fillings = [filling for filling in _FILLINGS if "isfried" not in filling.states]
    return Dish(form, (*rng.sample(fillings, rng.randint(1 - has_meat, 2 + has_meat)), *[meat] * has_meat))


def _describe_dishes(dishes: list[Dish]) -> str:
    phrases = []
    for form, ingredients, is_ordered in dishes:
        names = [
            " ".join(
                (*map(_STATE_ADJECTIVES.__getitem__, each.states), *["whole"] * each.is_whole, each.kind)
            )
            for each in ingredients
        ]
        if form == "side":
            phrases.append("fries" if ingredients[0].kind == "potato" else "onion rings")
        else:
            ending = " in a bowl" if form == "soup" else " from bottom to top" if is_ordered else ""
            phrases.append(f"a {form} with {' and '.join(names)}{ending}")
    return f"Prepare {' on a table, and '.join(phrases)} on {'another' if len(dishes) > 1 else 'a'} table."


def _get_capability_predicates(ingredient: Ingredient) -> tuple[str, ...]:
    if "isfried" in ingredient.states:
        return ("iscuttable", "isfryableifcut") if "iscut" in ingredient.states else ("isfryable",)
    return ("iscookable",) if ingredient.kind in MEATS else ("iscuttable",) * (ingredient.kind in VEGETABLES)


def _list_required_objects(
    dishes: list[Dish], rng: Random, cooked_probability: float
) -> tuple[list[ObjectSpec], list[str]]:
    object_specs: list[ObjectSpec] = []
    appliances: list[str] = []
    for form, ingredients, _ in dishes:
        object_specs += [(kind, ()) for kind in OUTER_LAYERS.get(form, ())]
        for ingredient in ingredients:
            is_ready = ingredient.states == _COOKED and rng.random() < cooked_probability
            object_specs.append(
                (ingredient.kind, _COOKED if is_ready else _get_capability_predicates(ingredient))
            )
            appliances += map(_STATION_BY_STATE.__getitem__, ingredient.states)
        if form == "soup":
            object_specs.append(("bowl", ()))
            if ("pot", ()) not in object_specs or rng.random() < 0.5:
                object_specs.append(("pot", ()))
            appliances += ["sink", "stove"]
    return object_specs, [*dict.fromkeys(appliances), *["table"] * (len(dishes) + 2)]


def _sample_layout(
    object_specs: list[ObjectSpec],
    stations: list[str],
    rng: Random,
    min_empty_count: int,
    stacking_probabilities: tuple[float, ...],
) -> State:
    """Return a random initial state with at least `min_empty_count` empty stations.

    Objects start on top of others with a probability drawn from `stacking_probabilities`.
    """
    types: dict[str, str] = {}
    nonspatial_atoms: set[Atom] = set()
    kind_counts = Counter[str]()

    def create_object(kind: str, predicates: tuple[str, ...] = ()) -> str:
        kind_counts[kind] += 1
        name = f"{kind}{kind_counts[kind]}"
        types[name] = TYPE_BY_KIND[kind]
        is_container = types[name] == "container"
        nonspatial_atoms.update(
            (each, name) for each in (f"is{kind}", *predicates, *["container_empty"] * is_container)
        )
        return name

    stacks: dict[str, tuple[str, ...]] = {
        create_object(kind): () for kind in rng.sample(stations, len(stations))
    }
    names = [create_object(*spec) for spec in rng.sample(object_specs, len(object_specs))]
    held = names.pop() if rng.random() < 0.25 else None
    free, item_stations = rng.sample(list(stacks), len(stacks) - min_empty_count), list[str]()
    stacking_probability = rng.choice(stacking_probabilities)
    for name in sorted(names, key=lambda name: types[name]):
        if item_stations and (not free or rng.random() < stacking_probability):
            stacks[rng.choice(item_stations)] += (name,)
        else:
            stacks[station := free.pop()] = (name,)
            item_stations += [station] * (types[name] == "item")
    return State(
        types, create_object("robot"), rng.choice(list(stacks)), held, stacks, frozenset(nonspatial_atoms)
    )
