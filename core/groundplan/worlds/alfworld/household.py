"""Household domain knowledge: object and receptacle types, location priors, and appliance effects."""

STATE_BY_VERB = {"CLEAN": "CLEAN", "HEAT": "HOT", "COOL": "COOL"}
"""The object state that each appliance verb achieves."""
APPLIANCES = {"CLEAN": ("sinkbasin", "sink"), "HEAT": ("microwave",), "COOL": ("fridge",)}
LAMPS = ("desklamp", "floorlamp")
USUALLY_CLOSED = frozenset({"cabinet", "drawer", "fridge", "microwave", "safe"})

# Prior weight, relative to a shelf, that one receptacle of a type holds an object that is typical for it.
_RECEPTACLE_TYPES_BY_WEIGHT = {
    8.0: "towelholder handtowelholder",
    6.0: "diningtable bed desk",
    4.0: "countertop dresser coffeetable sofa fridge toilet cart",
    3.0: "tvstand bathtubbasin stoveburner coffeemachine sidetable toiletpaperhanger",
    2.0: "microwave safe ottoman armchair sinkbasin",
    1.3: "garbagecan",
    1.0: "shelf",
    0.5: "cabinet laundryhamper toaster",
    0.4: "drawer",
}
_KITCHEN = "countertop diningtable sidetable"
_TABLES = "desk diningtable sidetable coffeetable dresser tvstand shelf"
_SEATS = "sofa armchair ottoman"
_BATHROOM = "countertop toilet cart shelf sidetable dresser cabinet drawer"
_TYPICAL_LOCATIONS = {
    "apple egg potato tomato": f"{_KITCHEN} fridge microwave sinkbasin garbagecan",
    "bread lettuce": f"{_KITCHEN} fridge sinkbasin",
    "butterknife fork knife spatula spoon": f"{_KITCHEN} drawer sinkbasin",
    "ladle": f"{_KITCHEN} drawer cabinet sinkbasin",
    "bowl cup plate": f"{_KITCHEN} {_TABLES} cabinet fridge microwave sinkbasin",
    "mug": f"{_KITCHEN} {_TABLES} cabinet fridge microwave sinkbasin coffeemachine",
    "kettle pan pot": f"{_KITCHEN} stoveburner cabinet shelf fridge sinkbasin",
    "glassbottle winebottle": f"{_KITCHEN} cabinet shelf fridge sinkbasin garbagecan",
    "peppershaker saltshaker": f"{_KITCHEN} cabinet drawer shelf",
    "papertowelroll soapbottle spraybottle": f"{_BATHROOM} diningtable garbagecan",
    "cloth dishsponge soapbar": f"{_BATHROOM} diningtable garbagecan sinkbasin bathtubbasin laundryhamper",
    "candle tissuebox": f"{_BATHROOM} {_TABLES}",
    "toiletpaper": f"{_BATHROOM} toiletpaperhanger garbagecan",
    "handtowel": "handtowelholder countertop",
    "towel": "towelholder",
    "plunger scrubbrush": "cabinet cart",
    "alarmclock desklamp floorlamp": _TABLES,
    "statue vase wateringcan": f"{_TABLES} countertop cabinet safe",
    "cd pen pencil": f"{_TABLES} countertop drawer garbagecan safe",
    "creditcard keychain watch": f"{_TABLES} {_SEATS} countertop drawer safe",
    "cellphone": f"{_TABLES} {_SEATS} bed countertop drawer safe",
    "book": f"{_TABLES} {_SEATS} bed countertop drawer cabinet",
    "box newspaper remotecontrol": f"{_TABLES} {_SEATS} drawer",
    "laptop": f"{_TABLES} {_SEATS} bed",
    "pillow teddybear": f"{_SEATS} bed",
    "baseballbat basketball tennisracket": "bed desk dresser sidetable diningtable",
}
_WEIGHT_BY_RECEPTACLE_TYPE = {
    kind: weight for weight, kinds in _RECEPTACLE_TYPES_BY_WEIGHT.items() for kind in kinds.split()
}
_LOCATIONS_BY_OBJECT_TYPE = {
    kind: frozenset(homes.split()) for kinds, homes in _TYPICAL_LOCATIONS.items() for kind in kinds.split()
}
_ATYPICAL_LOCATION_FACTOR = 0.02

OBJECT_TYPES = frozenset(_LOCATIONS_BY_OBJECT_TYPE)
RECEPTACLE_TYPES = frozenset(_WEIGHT_BY_RECEPTACLE_TYPE)


def get_type_name(name: str) -> str:
    """Return the type of the entity `name`: `cabinet` for `cabinet 1`."""
    return name.partition(" ")[0]


def is_match(name: str, type_or_name: str) -> bool:
    """Return whether the entity `name` matches `type_or_name`, a full name or types joined by `|`."""
    return type_or_name == name or get_type_name(name) in type_or_name.split("|")


def get_location_prior(object_name: str, receptacle: str) -> float:
    """Return the unnormalized prior that `object_name` is at `receptacle`.

    It is never zero, so that a search covers every receptacle. An unlisted type is typical everywhere.
    """
    if "|" in object_name:
        return max(get_location_prior(option, receptacle) for option in object_name.split("|"))
    object_name, receptacle = get_type_name(object_name), get_type_name(receptacle)
    is_typical = (
        object_name not in OBJECT_TYPES
        or receptacle not in RECEPTACLE_TYPES
        or receptacle in _LOCATIONS_BY_OBJECT_TYPE[object_name]
    )
    return _WEIGHT_BY_RECEPTACLE_TYPE.get(receptacle, 1.0) * (
        1.0 if is_typical else _ATYPICAL_LOCATION_FACTOR
    )
