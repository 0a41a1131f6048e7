"""Generates random tasks.

Subtasks use disjoint movable objects and share only furniture, so every task is solvable.
"""

from collections import defaultdict
from collections.abc import Callable
from random import Random

from groundplan.io.sexpr import format_expression
from groundplan.worlds.behavior.activity import Activity
from groundplan.worlds.behavior.syntax import Tree, build_quantifier

# WordNet senses in the benchmark's taxonomy. The lemma is the object type unless `_TYPE_BY_CATEGORY`
# overrides it.
_FOOD = ["apple.n.01", "peach.n.03", "tomato.n.01", "strawberry.n.01", "lemon.n.01", "mushroom.n.05"]
_DISHES = ["bowl.n.01", "mug.n.04", "plate.n.04", "tray.n.01", "kettle.n.01", "spoon.n.01"]
_SMALL_ITEMS = [
    *("candle.n.01", "pen.n.01", "hat.n.01", "sock.n.01", "ball.n.01", "necklace.n.01", "pencil.n.01"),
    *("cookie.n.01", "envelope.n.01", "hammer.n.02", "umbrella.n.01", "wreath.n.01", "ribbon.n.01"),
]
_DEVICES = ["printer.n.03", "modem.n.01", "alarm.n.02", "scanner.n.02"]
_OPEN_CONTAINERS = ["basket.n.01", "bucket.n.01", "stocking.n.01"]
_OPENABLE_CONTAINERS = ["jar.n.01", "backpack.n.01", "briefcase.n.01"]
_SURFACES = ["countertop.n.01", "shelf.n.01", "sofa.n.01", "bed.n.01"]
_STORAGE_FURNITURE = ["cabinet.n.01", "electric_refrigerator.n.01"]
_FLOOR = "floor.n.01"
_TYPE_BY_CATEGORY = {
    _FLOOR: "room_floor_kitchen",
    "cabinet.n.01": "top_cabinet",
    "electric_refrigerator.n.01": "fridge",
}


def generate_activity(rng: Random, subtask_count: int, scale: int = 1) -> Activity:
    """Return a random activity with up to `subtask_count` distinct subtasks, sampled with `rng`.

    `scale` multiplies the number of objects in each subtask and leaves the goal's structure unchanged.
    """
    builder = _ActivityBuilder(rng, scale)
    subtask_generators: list[Callable[[], None]] = [
        *(
            builder.add_surface_goal,
            builder.add_storage_goal,
            builder.add_pairing_goal,
            builder.add_partial_pairing_goal,
            builder.add_split_goal,
            builder.add_packing_goal,
            builder.add_washing_goal,
        ),
        *(
            builder.add_dusting_goal,
            builder.add_food_goal,
            builder.add_adjacency_goal,
            builder.add_device_goal,
            builder.add_removal_goal,
            builder.add_disjunctive_goal,
        ),
    ]
    for add_subtask in rng.sample(subtask_generators, min(subtask_count, len(subtask_generators))):
        add_subtask()
    return builder.build_activity()


def _quantify_category(category: str, body: Callable[[str], Tree], quantifier: str = "forall") -> Tree:
    return build_quantifier(quantifier, [], [(category, category)], body(f"?{category}"))


class _ActivityBuilder:
    def __init__(self, rng: Random, scale: int) -> None:
        self._rng = rng
        self._placement_rng = Random(
            rng.random()
        )  # A separate generator, so that `scale` does not affect the other samples.
        self._scale = scale
        self._members: dict[str, list[str]] = defaultdict(list)
        self._init: list[Tree] = []
        self._goals: list[Tree] = []
        self._floor = self._declare_object(_FLOOR)
        self._surfaces = [self._declare_object(category) for category in rng.sample(_SURFACES, 2)]
        self._storage_furniture = [self._declare_object(category) for category in _STORAGE_FURNITURE]
        self._init += [["open", storage] for storage in self._storage_furniture if rng.random() < 0.3]

    def add_surface_goal(self) -> None:
        """Add a goal that puts a set of items on one surface."""
        surface = self._rng.choice(self._surfaces)
        self._goals.append(
            _quantify_category(
                self._add_object_group(_SMALL_ITEMS), lambda variable: ["ontop", variable, surface]
            )
        )

    def add_storage_goal(self) -> None:
        """Add a goal that puts a set of items in a cabinet or refrigerator and closes it."""
        storage = self._rng.choice(self._storage_furniture)
        self._goals += [
            _quantify_category(
                self._add_object_group(_SMALL_ITEMS), lambda variable: ["inside", variable, storage]
            ),
            ["not", ["open", storage]],
        ]

    def add_pairing_goal(self) -> None:
        """Add a `forpairs` goal that puts one item in each open container."""
        self._add_pair_quantifier(
            "forpairs",
            [],
            self._add_object_group(_SMALL_ITEMS, 3),
            self._add_object_group(_OPEN_CONTAINERS, 3),
        )

    def add_partial_pairing_goal(self) -> None:
        """Add a `fornpairs` goal that puts one item in each openable container, with items left over."""
        self._add_pair_quantifier(
            "fornpairs",
            [str(2 * self._scale)],
            self._add_object_group(_SMALL_ITEMS, 3),
            self._add_object_group(_OPENABLE_CONTAINERS, 2),
        )

    def add_split_goal(self) -> None:
        """Add `forn` goals that put half of a set of items on each of the two surfaces."""
        item_category, half_count = self._add_object_group(_SMALL_ITEMS, 4), [str(2 * self._scale)]
        for surface in self._surfaces:
            self._goals.append(
                build_quantifier(
                    "forn",
                    half_count,
                    [(item_category, item_category)],
                    ["ontop", f"?{item_category}", surface],
                )
            )

    def add_packing_goal(self) -> None:
        """Add an `exists` goal that puts a set of items in one container and closes it."""
        item_category, container_category = (
            self._add_object_group(_SMALL_ITEMS),
            self._add_object_group(_OPENABLE_CONTAINERS, 2),
        )
        packed_condition = [
            "and",
            _quantify_category(
                item_category, lambda variable: ["inside", variable, f"?{container_category}"]
            ),
            ["not", ["open", f"?{container_category}"]],
        ]
        self._goals.append(_quantify_category(container_category, lambda _: packed_condition, "exists"))

    def add_washing_goal(self) -> None:
        """Add a goal that removes stains from dishes and puts them in the cabinet."""
        self._declare_object("sink.n.01")
        self._add_movable_object("rag.n.01")
        dishes, storage = self._add_object_group(_DISHES, state="stained"), self._storage_furniture[0]
        self._goals.append(
            _quantify_category(
                dishes,
                lambda variable: ["and", ["not", ["stained", variable]], ["inside", variable, storage]],
            )
        )

    def add_dusting_goal(self) -> None:
        """Add a goal that dusts dishes and a surface and leaves the brush on the floor."""
        brush, surface = self._add_movable_object("scrub_brush.n.01"), self._rng.choice(self._surfaces)
        self._init.append(["dusty", surface])
        dishes = self._add_object_group(_DISHES, state="dusty")
        self._goals += [
            _quantify_category(dishes, lambda variable: ["not", ["dusty", variable]]),
            ["not", ["dusty", surface]],
        ]
        self._goals.append(["onfloor", brush, self._floor])

    def add_food_goal(self) -> None:
        """Add a goal that slices food, cooks or freezes it, and puts it in a casserole."""
        self._add_movable_object("carving_knife.n.01")
        self._add_movable_object("saucepan.n.01")
        food, state, casserole = (
            self._add_object_group(_FOOD),
            self._rng.choice(["cooked", "frozen"]),
            self._add_movable_object("casserole.n.02"),
        )
        self._goals.append(
            _quantify_category(
                food,
                lambda variable: [
                    "and",
                    ["sliced", variable],
                    [state, variable],
                    ["inside", variable, casserole],
                ],
            )
        )

    def add_adjacency_goal(self) -> None:
        """Add a goal that puts a set of items next to or under a surface."""
        anchor, relation = self._rng.choice(self._surfaces), self._rng.choice(["nextto", "under"])
        self._goals.append(
            _quantify_category(
                self._add_object_group(_SMALL_ITEMS), lambda variable: [relation, variable, anchor]
            )
        )

    def add_device_goal(self) -> None:
        """Add a goal that puts devices on a surface and toggles them on."""
        surface = self._rng.choice(self._surfaces)
        self._goals.append(
            _quantify_category(
                self._add_object_group(_DEVICES),
                lambda variable: ["and", ["toggled_on", variable], ["ontop", variable, surface]],
            )
        )

    def add_removal_goal(self) -> None:
        """Add a goal that leaves no food of one category in the cabinet or the refrigerator."""
        self._goals.append(
            _quantify_category(
                self._add_object_group(_FOOD),
                lambda variable: ["not", ["or", *(["inside", variable, s] for s in self._storage_furniture)]],
            )
        )

    def add_disjunctive_goal(self) -> None:
        """Add a goal that puts each item on one surface or next to the other."""
        one, other = self._surfaces
        self._goals.append(
            _quantify_category(
                self._add_object_group(_SMALL_ITEMS),
                lambda variable: ["or", ["ontop", variable, one], ["nextto", variable, other]],
            )
        )

    def build_activity(self) -> Activity:
        """Return the activity with all objects, initial facts and goals added so far."""
        terms = [term for members in self._members.values() for term in members]
        numbers = self._placement_rng.sample(range(1000, 10_000), len(terms))
        categories = (term.rpartition("_")[0] for term in terms)
        names = [
            f"{_TYPE_BY_CATEGORY.get(c, c.partition('.')[0])}_{n}"
            for c, n in zip(categories, numbers, strict=True)
        ]
        declared = [word for category, members in self._members.items() for word in (*members, "-", category)]
        sections = [[":objects", *declared], [":init", *self._init], [":goal", ["and", *self._goals]]]
        problem = ["define", ["problem", "chores_0"], [":domain", "igibson"], *sections]
        return Activity("chores", format_expression(problem), dict(zip(terms, names, strict=True)))

    def _add_pair_quantifier(
        self, quantifier: str, counts: list[str], item_category: str, container_category: str
    ) -> None:
        variables = [(item_category, item_category), (container_category, container_category)]
        self._goals.append(
            build_quantifier(
                quantifier, counts, variables, ["inside", f"?{item_category}", f"?{container_category}"]
            )
        )

    def _add_object_group(
        self, choices: list[str], count: int | None = None, state: str | None = None
    ) -> str:
        """Add movable objects of an unused category from `choices`, and return that category."""
        category = self._rng.choice([choice for choice in choices if choice not in self._members])
        for _ in range((count or self._rng.randint(1, 4)) * self._scale):
            term = self._add_movable_object(category)
            self._init += [[state, term]] if state else []
        return category

    def _add_movable_object(self, category: str) -> str:
        """Add one object of `category` at a random location, and return its term."""
        locations = [
            ("onfloor", self._floor),
            *(("ontop", s) for s in self._surfaces),
            *(("inside", s) for s in self._storage_furniture),
        ]
        relation, support = self._placement_rng.choice(locations)
        self._init.append([relation, term := self._declare_object(category), support])
        return term

    def _declare_object(self, category: str) -> str:
        members = self._members[category]
        members.append(f"{category}_{len(members) + 1}")
        return members[-1]
