"""Maps the words of an order to dishes. An order with a word that has no role is refused."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NoReturn

from groundplan.errors import Unsure, quote_text
from groundplan.worlds.robotouille.dishes import Dish
from groundplan.worlds.robotouille.goal import MAX_VARIABLES, check_goal_size
from groundplan.worlds.robotouille.order_vocabulary import (
    CONJUNCTIONS,
    COUNTS,
    DISHES,
    FOODS,
    LAYERS,
    PIECES,
    SEPARATORS,
    STATES,
    get_singular,
    tokenize_order,
)
from groundplan.worlds.robotouille.recipes import DishRequest, IngredientMention, build_dish


@dataclass
class _OrderParser:
    words: list[str]
    position: int = 0
    requests: list[DishRequest] = field(default_factory=list)

    @property
    def word(self) -> str:
        return get_singular(self.words[self.position]) if self.position < len(self.words) else ""

    def accept_word(self, expected: Collection[str]) -> str:
        word = self.word if self.word in expected else ""
        self.position += bool(word)
        return word

    def skip_words(self, expected: Collection[str]) -> bool:
        start = self.position
        while self.accept_word(expected):
            pass
        return self.position > start

    def reject_rest(self) -> NoReturn:
        rest = " ".join(self.words[self.position : self.position + 6]).lower().strip(",.? ")
        _reject_order(f"cannot understand {quote_text(rest)}" if rest else "the order is incomplete")

    def parse_count(self) -> int | None:
        if self.word.isdecimal() and len(self.word) < 10 and int(self.word) > 0:
            return int(self.accept_word([self.word]))
        return COUNTS.get(self.accept_word(COUNTS))

    def parse_ingredient(self) -> IngredientMention | None:
        """Parse a phrase such as `3 cut onions`, or `two slices of cheese`."""
        start, count, states = self.position, self.parse_count(), []
        piece = self.accept_word(PIECES)
        if piece and not self.accept_word(["of"]):
            self.reject_rest()
        while state := self.accept_word(STATES):
            states.append(STATES[state])
            if self.word in (",", "and") and self.words[self.position + 1 :][:1] in (
                [word] for word in STATES
            ):
                self.position += 1
        if not (food := self.accept_word(FOODS)):
            self.position = start
            return None
        piece = piece or self.accept_word(PIECES)
        if food == "fries" or piece == "ring":
            food, states = "potato" if food == "fries" else food, [*states, "iscut", "isfried"]
        elif piece == "slice" and food != "cheese":
            states.append("iscut")
        return IngredientMention(
            food, frozenset(states), count, is_side=self.words[self.position - 1] == "fries"
        )

    def parse_dish_name(self) -> DishRequest | None:
        """Parse a phrase such as `two double lettuce and tomato burgers`."""
        start, count, named = self.position, self.parse_count(), list[IngredientMention]()
        layers = LAYERS.get(self.accept_word(LAYERS), 1)
        while not (noun := self.accept_word(DISHES)):
            if named:
                self.skip_words(CONJUNCTIONS)
            mention = self.parse_ingredient()
            if mention is None or mention.amount or mention.is_side:
                self.position = start
                return None
            named.append(mention)
        return DishRequest(noun, count or 1, layers, named)

    def is_at_dish_name(self) -> bool:
        """Return whether the list of ingredients has ended and the next dish starts."""
        start, is_counted = self.position, self.parse_count() is not None
        self.position = start
        is_dish_name = self.parse_dish_name() is not None
        is_linked = any(word in CONJUNCTIONS for word in self.words[start : self.position])
        self.position = start
        if is_dish_name and is_linked and not is_counted:
            _reject_order(f"it is unclear which dish {quote_text(self.word)} belongs to")
        return is_dish_name

    def parse_ingredients(self, request: DishRequest) -> None:
        while True:
            mention = self.parse_ingredient() or self.reject_rest()
            if mention.is_side:
                self.requests.append(DishRequest("side", mention.amount or request.count, listed=[mention]))
            else:
                request.listed.append(mention)
            end = self.position
            if not self.skip_words(CONJUNCTIONS) or self.is_at_dish_name() or self.word in ("MAKE", "", "."):
                self.position = end
                return

    def parse_dish(self) -> None:
        first = self.word
        if (request := self.parse_dish_name()) is None:
            mention = self.parse_ingredient() or self.reject_rest()
            request = DishRequest("side", mention.amount or 1, listed=[mention])
        elif self.words[self.position - 1] != request.noun and first not in (*COUNTS, str(request.count)):
            _reject_order(f"it does not say how many {self.words[self.position - 1]}")
        self.requests.append(request)
        while True:
            if request.noun != "side" and self.accept_word(["WITH"]):
                self.parse_ingredients(request)
            elif request.noun not in ("side", "soup") and self.word in (
                "INTERLEAVED",
                "UPWARDS",
                "DOWNWARDS",
            ):
                request.order = self.accept_word([self.word]).lower()
            elif request.order == "interleaved" and self.accept_word(["STARTING"]):
                request.first = (self.parse_ingredient() or self.reject_rest()).kind
            elif not self.accept_word(["TABLE", "TABLES", *["BOWL"] * (request.noun == "soup")]):
                return


def parse_order(text: str) -> list[Dish]:
    """Return the dishes that `text` orders. Raises `Unsure` if it is unclear or has an unknown word."""
    parser = _OrderParser(tokenize_order(text))
    parser.skip_words(SEPARATORS)
    while parser.word:
        parser.parse_dish()
        if not parser.skip_words(SEPARATORS) and parser.word:
            parser.reject_rest()
    count = sum(request.count for request in parser.requests)
    check_goal_size(count, "dishes", MAX_VARIABLES)
    is_apart = "TABLES" in parser.words
    if count > 1 and not is_apart and parser.words.count("TABLE") == 1:
        _reject_order("a table holds only one dish")
    if count < 1 + is_apart:
        _reject_order(
            "it speaks of separate tables, but only one dish is clear" if count else "it names no dish"
        )
    try:
        return [dish for request in parser.requests for dish in [build_dish(request)] * request.count]
    except ValueError as error:
        _reject_order(str(error))


def _reject_order(cause: str) -> NoReturn:
    advice = "order sandwiches, burgers, soups or sides, or send the goal's facts"
    raise Unsure(f"goal: {cause}; {advice}", field="goal")
