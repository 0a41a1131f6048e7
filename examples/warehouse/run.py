"""From a robot's logs to a learned domain to a checked plan: python run.py [URL of the service]"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import httpx
import robot

HERE = Path(__file__).parent
URL = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"


def call_endpoint(endpoint: str, **fields: Any) -> Any:
    """Post `fields` to `/v1/{endpoint}` for the PDDL world and return the response, or exit with
    its error.
    """
    reply = httpx.post(f"{URL}/v1/{endpoint}", json={"world": "pddl", **fields}, timeout=90, trust_env=False)
    if reply.is_error:
        sys.exit(reply.json()["detail"])
    return reply.json()


shifts = defaultdict(list)
for line in (HERE / "logs.jsonl").read_text().splitlines():
    entry = json.loads(line)
    shifts[entry.pop("shift")].append(entry)
objects = dict.fromkeys(robot.LOCATIONS, "place") | dict.fromkeys(robot.BOXES, "box")
learned = call_endpoint("transitions", traces=list(shifts.values()), objects=objects)
print(learned["domain"])
for action, preconditions in learned["uncertain"].items():
    print(f"Uncertain for {action}: {' '.join(preconditions) or 'nothing'}")

order = (HERE / "order.pddl").read_text()
answer = call_endpoint("actions", domain=learned["domain"], problem=order, search="best")
print(f"\nPlan ({answer['verdict']['status']}, optimal: {answer['optimal']}):", *answer["plan"], sep="\n  ")

plan_without_mopping = [step for step in answer["plan"] if not step.startswith("(mop")]
verdict = call_endpoint("verify", domain=learned["domain"], problem=order, plan=plan_without_mopping)[
    "verdict"
]
print(
    f"\nWithout mopping, {plan_without_mopping[verdict['step']]} is {verdict['status']}: {verdict['reason']}"
)

facts, goal = (set(re.findall(r"\([^()]+\)", part)) for part in order.partition("(:init")[2].split("(:goal"))
for step in answer["plan"]:
    facts = robot.apply_action(facts, step) or sys.exit(f"The robot could not perform {step}.")
print("The robot ran the plan, and the order is", "filled." if goal <= facts else "NOT filled.")
