"""A house with doors, and a physical model that shares no code with the rules, for replaying plans."""

from support import build_house

DOORS = {101: ("kitchen", "living_room"), 102: ("living_room", "bedroom"), 103: ("bathroom", "bedroom")}


def build_house_with_doors(closed=(), doors=DOORS, **changes):
    """Return `build_house(**changes)` with `doors`. The doors whose ids are in `closed` are CLOSED."""
    graph = build_house(**changes)
    room_ids = {node["class_name"]: node["id"] for node in graph["nodes"] if node["category"] == "Rooms"}
    for door_id, rooms in doors.items():
        states = ["CLOSED" if door_id in closed else "OPEN"]
        graph["nodes"].append(
            {
                "id": door_id,
                "class_name": "door",
                "category": "Doors",
                "properties": ["CAN_OPEN"],
                "states": states,
            }
        )
        graph["edges"] += [
            {"from_id": door_id, "relation_type": relation, "to_id": room_ids[room]}
            for relation, room in [("INSIDE", rooms[0]), *(("BETWEEN", room) for room in rooms)]
        ]
    return graph


class PhysicalHouse:
    """Gives each object of `graph` exactly one parent, and asserts that each replayed step is possible."""

    def __init__(self, graph, avoided_rooms=()):
        names = {node["id"]: f"{node['class_name']}.{node['id']}" for node in graph["nodes"]}
        self.states = {names[node["id"]]: set(node["states"]) for node in graph["nodes"]}
        self.rooms = {names[node["id"]] for node in graph["nodes"] if node["category"] == "Rooms"}
        self.robot = next(name for name in self.states if name.startswith("character."))
        self.avoided_rooms, self.poured, self.dropped = set(avoided_rooms), set(), set()
        self.parents, self.doors, self.seat = {}, {}, None
        edges = [(names[e["from_id"]], e["relation_type"], names[e["to_id"]]) for e in graph["edges"]]
        for source, relation, target in sorted(edges, key=lambda edge: edge[2] not in self.rooms):
            if relation == "BETWEEN":
                self.doors.setdefault(source, set()).add(target)
            elif relation in ("ON", "INSIDE"):
                self.parents[source] = relation, target
            elif relation.startswith("HOLDS"):
                self.parents[target] = "HELD", source

    def get_ancestors(self, name):
        ancestors = []
        while name not in self.rooms:
            ancestors.append(self.parents[name])
            name = ancestors[-1][1]
            assert len(ancestors) < 20, f"{name} contains itself"
        return ancestors

    def get_room(self, name):
        return name if name in self.rooms else self.get_ancestors(name)[-1][1]

    def is_in_robot_room(self, name):
        rooms = self.doors.get(name, {self.get_room(name)})
        return name.startswith("hands_both") or self.get_room(self.robot) in rooms

    def get_reachable_rooms(self):
        reachable = {self.get_room(self.robot)}
        for _ in self.doors:
            for door, rooms in self.doors.items():
                if "CLOSED" not in self.states[door] and rooms & reachable:
                    reachable |= rooms - self.avoided_rooms
        return reachable

    def apply_action(self, verb, args):
        if verb in ("WALK", "RUN", "FIND"):
            if not self.is_in_robot_room(args[0]):
                assert not self.states[self.robot], "walks while seated"
                rooms = self.doors.get(args[0], {self.get_room(args[0])}) & self.get_reachable_rooms()
                assert rooms, f"no open route to {args[0]}"
                # A closed door has one reachable side. An open door is approached from the nearer side.
                self.parents[self.robot] = "INSIDE", min(rooms, key=self._count_hops)
            return
        for name in set(args) - self.rooms:
            assert self.is_in_robot_room(name), f"{name} is in another room"
            for relation, parent in self.get_ancestors(name):
                assert relation != "INSIDE" or "CLOSED" not in self.states[parent], f"{name} is enclosed"
        if verb in ("PUTIN", "POUR"):
            assert "CLOSED" not in self.states[args[1]]
        self._apply_effects(verb, *args)

    def evaluate_fact(self, fact):
        """Return whether `fact` holds, or None if only geometry could tell."""
        predicate, (subject, *others), positive = fact
        if not others:
            is_unpowered = positive and predicate == "ON" and "PLUGGED_OUT" in self.states[subject]
            return (predicate in self.states[subject] and not is_unpowered) == positive
        (target,) = others
        if predicate in ("CLOSE", "FACING"):
            return None if not positive or self.is_in_robot_room(target) else False
        if predicate.startswith("HOLDS"):
            return (self.parents[target] == ("HELD", subject)) == positive
        if predicate == "ON":
            holds = self.seat == target if subject == self.robot else self.parents[subject] == ("ON", target)
            return holds == positive
        return (
            ("INSIDE", target) in self.get_ancestors(subject) or (subject, target) in self.poured
        ) == positive

    def _count_hops(self, room):
        visited = {self.get_room(self.robot)}
        for hop_count in range(len(self.rooms)):
            if room in visited:
                return hop_count
            visited = visited.union(*(rooms for rooms in self.doors.values() if rooms & visited))
        raise AssertionError(f"{room} is not connected")

    def _apply_effects(self, verb, first=None, second=None):
        toggles = {
            "OPEN": ("OPEN", "CLOSED"),
            "CLOSE": ("CLOSED", "OPEN"),
            "SWITCHON": ("ON", "OFF"),
            "SWITCHOFF": ("OFF", "ON"),
            "PLUGIN": ("PLUGGED_IN", "PLUGGED_OUT"),
            "PLUGOUT": ("PLUGGED_OUT", "PLUGGED_IN"),
            "WASH": ("CLEAN", "DIRTY"),
        }
        if verb in toggles:
            self.states[first] = self.states[first] - {toggles[verb][1]} | {toggles[verb][0]}
        elif verb == "GRAB":
            assert first != self.seat
            self.parents[first] = "HELD", self.robot
            self.dropped.discard(first)
        elif verb in ("PUTBACK", "PUTIN") or (verb == "POUR" and first.startswith("water.")):
            self.parents[first] = "ON" if verb == "PUTBACK" else "INSIDE", second
        elif verb == "POUR":
            self.poured.add((first, second))
        elif verb == "DROP":
            self.parents[first] = "INSIDE", self.get_room(self.robot)
            self.dropped.add(first)
        elif verb in ("SIT", "LIE"):
            assert self.parents[first][0] != "HELD"
            self.seat, self.states[self.robot] = first, {"SITTING" if verb == "SIT" else "LYING"}
        elif verb == "STANDUP":
            self.seat, self.states[self.robot] = None, set()
