"""Episodes of a delivery robot whose steps fail at random and that meets a permanently blocked corridor."""

from collections import Counter
from itertools import product
from random import Random
from typing import Any

from groundplan import Client
from groundplan.errors import GroundplanError
from groundplan_benchmarks.harness.measurement import record_duration

FAILURE_RATE = 0.2
_MAX_STEPS = 200
_GRID_SIZE = 3
_MOVE_CHARGE = 5
_DOMAIN = f"""(define (domain delivery) (:types tray room)
  (:predicates (robot_at ?a - room) (in ?t - tray ?a - room) (holding ?t - tray) (gripper_free)
               (corridor ?a ?b - room))
  (:functions (battery))
  (:durative-action move :parameters (?a ?b - room) :duration (= ?duration 20)
    :condition (and (at start (robot_at ?a)) (at start (>= (battery) {_MOVE_CHARGE}))
                    (over all (corridor ?a ?b)))
    :effect (and (at start (not (robot_at ?a))) (at end (robot_at ?b))
                 (at start (decrease (battery) {_MOVE_CHARGE}))))
  (:durative-action pick :parameters (?t - tray ?a - room) :duration (= ?duration 5)
    :condition (and (at start (in ?t ?a)) (at start (gripper_free)) (over all (robot_at ?a)))
    :effect (and (at start (not (in ?t ?a))) (at start (not (gripper_free))) (at end (holding ?t))))
  (:durative-action place :parameters (?t - tray ?a - room) :duration (= ?duration 5)
    :condition (and (at start (holding ?t)) (over all (robot_at ?a)))
    :effect (and (at start (not (holding ?t))) (at end (gripper_free)) (at end (in ?t ?a)))))"""


class DeliverySimulator:
    """A grid of rooms with two trays to deliver. It shares no code with the service's rules.

    One of the first two corridors that the robot tries is blocked in both directions. If `is_block_visible`,
    it then leaves the observation; otherwise the robot only sees that its moves fail.
    """

    def __init__(self, rng: Random, *, is_block_visible: bool) -> None:
        self._rng, self._is_block_visible = rng, is_block_visible
        cells = {f"room_{x}_{y}": (x, y) for x, y in product(range(_GRID_SIZE), repeat=2)}
        start, *rooms = rng.sample(sorted(cells), 5)
        trays = ("tray_1", "tray_2")
        self.objects = dict.fromkeys(cells, "room") | dict.fromkeys(trays, "tray")
        self.goals = [f"(in {tray} {room})" for tray, room in zip(trays, rooms[:2], strict=True)]
        self._facts = {f"(in {tray} {room})" for tray, room in zip(trays, rooms[2:], strict=True)}
        self._facts |= {f"(robot_at {start})", "(gripper_free)"}
        self._facts |= {
            f"(corridor {a} {b})"
            for (a, (ax, ay)), (b, (bx, by)) in product(cells.items(), repeat=2)
            if abs(ax - bx) + abs(ay - by) == 1
        }
        self._battery, self._moves_before_block = 200, rng.randrange(2)
        self._blocked_rooms: set[str] = set()

    @property
    def observation(self) -> list[str]:
        """All true facts."""
        return [*sorted(self._facts), f"(= (battery) {self._battery})"]

    @property
    def is_won(self) -> bool:
        """Whether all trays are delivered."""
        return self._facts.issuperset(self.goals)

    def execute_action(self, action: str) -> None:
        """Execute `action`, unless it fails. Raises ValueError if it is inapplicable."""
        verb, first, second = action.strip("()").split()
        in_room, in_gripper = {f"(in {first} {second})", "(gripper_free)"}, {f"(holding {first})"}
        required, removed, added = {
            "move": (f"(corridor {first} {second})", {f"(robot_at {first})"}, {f"(robot_at {second})"}),
            "pick": (f"(robot_at {second})", in_room, in_gripper),
            "place": (f"(robot_at {second})", in_gripper, in_room),
        }[verb]
        if not self._facts >= {required, *removed} or (verb == "move" and self._battery < _MOVE_CHARGE):
            raise ValueError(f"{action} is inapplicable")
        if verb == "move":
            self._battery -= self._rng.randint(1, _MOVE_CHARGE)  # Failed moves use charge too.
            if self._is_blocked(first, second):
                return
        if self._rng.random() >= FAILURE_RATE:
            self._facts = self._facts - removed | added

    def _is_blocked(self, origin: str, target: str) -> bool:
        if self._moves_before_block == 0:
            self._blocked_rooms = {origin, target}
            if self._is_block_visible:
                self._facts -= {f"(corridor {origin} {target})", f"(corridor {target} {origin})"}
        self._moves_before_block -= 1
        return self._blocked_rooms == {origin, target}


def measure_episodes(client: Client, episode_count: int, seed: int) -> dict[str, Any]:
    """Run `episode_count` episodes from `seed` through `client`, and return their outcomes and time.

    The block is visible in every second episode. No failure is reported; the observations must show it.
    """
    outcomes, step_count = Counter[str](), 0
    with record_duration() as duration:
        for index in range(episode_count):
            simulator = DeliverySimulator(Random(f"{seed}/{index}"), is_block_visible=index % 2 == 0)
            scene = {"objects": simulator.objects, "facts": simulator.observation}
            with client.episode("pddl", simulator.goals, domain=_DOMAIN, scene=scene) as episode:
                try:
                    while episode.steps < _MAX_STEPS and (action := episode.step(simulator.observation)):
                        simulator.execute_action(action)
                    outcomes["reached" if episode.done and simulator.is_won else "not_reached"] += 1
                except GroundplanError as error:
                    outcomes[error.reason] += 1
                except ValueError:
                    outcomes["inapplicable_action"] += 1
                step_count += episode.steps
    totals = {"reached": outcomes.pop("reached", 0), "of": episode_count, "failures": dict(outcomes)}
    return totals | {"failure_rate": FAILURE_RATE, "steps": step_count} | duration
