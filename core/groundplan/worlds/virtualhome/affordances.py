"""The VirtualHome verbs and the static constraints on their arguments."""

from dataclasses import dataclass

from groundplan.worlds.virtualhome.graph import SceneObject


@dataclass(frozen=True)
class ArgumentConstraint:
    """Accepts an object that has one of `properties` or whose class is in `class_names`.

    `failure_reason` follows the object's name in the precondition error.
    """

    failure_reason: str
    properties: tuple[str, ...]
    class_names: tuple[str, ...] = ()

    def is_satisfied_by(self, obj: SceneObject) -> bool:
        """Return whether `obj` satisfies this constraint."""
        return not obj.properties.isdisjoint(self.properties) or obj.class_name in self.class_names


ANY = None
_OPENABLE = ArgumentConstraint("cannot be opened or closed", ("CAN_OPEN",), ("desk", "window"))
_SWITCHABLE = ArgumentConstraint("has no switch", ("HAS_SWITCH",))
_PLUGGABLE = ArgumentConstraint("has no plug", ("HAS_PLUG",))
_WEARABLE = ArgumentConstraint("is not clothing", ("CLOTHES",))
_MOVABLE = ArgumentConstraint("cannot be moved", ("MOVABLE",), ("button", "chair", "curtain"))
_SQUEEZABLE_CLASSES = (
    *("check", "cleaning_solution", "dish_soap", "food_lemon", "food_peanut_butter", "paper"),
    *("rag", "shampoo", "soap", "sponge", "tooth_paste", "towel"),
)

# For each verb, one constraint per argument.
VERB_SIGNATURES: dict[str, tuple[ArgumentConstraint | None, ...]] = {
    **dict.fromkeys(("STANDUP", "SLEEP", "WAKEUP"), ()),
    **dict.fromkeys(("WALK", "RUN", "FIND", "TURNTO", "LOOKAT", "POINTAT", "TOUCH", "PUSH"), (ANY,)),
    **dict.fromkeys(("WASH", "RINSE", "SCRUB", "WIPE", "DROP", "RELEASE", "PUTOBJBACK", "EAT"), (ANY,)),
    **dict.fromkeys(("PUTBACK", "PUTIN"), (ANY, ANY)),
    **dict.fromkeys(("OPEN", "CLOSE"), (_OPENABLE,)),
    **dict.fromkeys(("SWITCHON", "SWITCHOFF"), (_SWITCHABLE,)),
    **dict.fromkeys(("PLUGIN", "PLUGOUT"), (_PLUGGABLE,)),
    **dict.fromkeys(("PUTON", "PUTOFF"), (_WEARABLE,)),
    **dict.fromkeys(("PULL", "MOVE"), (_MOVABLE,)),
    "GRAB": (ArgumentConstraint("cannot be picked up", ("GRABBABLE",), ("child", "water")),),
    "SIT": (ArgumentConstraint("cannot be sat on", ("SITTABLE",)),),
    "LIE": (ArgumentConstraint("cannot be lain on", ("LIEABLE",)),),
    "DRINK": (ArgumentConstraint("is neither a drink nor a vessel", ("DRINKABLE", "RECIPIENT")),),
    "READ": (ArgumentConstraint("cannot be read", ("READABLE",)),),
    "GREET": (ArgumentConstraint("is not a person", ("PERSON",)),),
    "WATCH": (ArgumentConstraint("is nothing to watch", ("LOOKABLE",)),),
    "TYPE": (ArgumentConstraint("cannot be typed on", ("HAS_SWITCH",), ("keyboard",)),),
    "CUT": (ArgumentConstraint("cannot be cut", ("CUTTABLE",)),),
    "SQUEEZE": (ArgumentConstraint("cannot be squeezed", ("CLOTHES",), _SQUEEZABLE_CLASSES),),
    "POUR": (
        ArgumentConstraint("cannot be poured", ("POURABLE", "DRINKABLE")),
        ArgumentConstraint("cannot be poured into", ("RECIPIENT",), ("face", "hands_both", "sponge")),
    ),
}


def has_affordance(verb: str, obj: SceneObject, position: int = 0) -> bool:
    """Return whether `obj` satisfies the static constraint on the argument of `verb` at index `position`."""
    constraint = VERB_SIGNATURES[verb][position]
    return constraint is None or constraint.is_satisfied_by(obj)
