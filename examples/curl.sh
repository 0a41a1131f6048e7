#!/usr/bin/env bash
# Asks a running service with nothing but curl. Usage: examples/curl.sh [URL]
set -euo pipefail
url=${1:-http://127.0.0.1:8000}

post() {
  curl -sS -H 'Content-Type: application/json' -H "Authorization: Bearer ${GROUNDPLAN_API_KEY:-none}" \
    --data-binary @- "$url/v1/$1"
  echo
}

scene='{"nodes": [{"id": 1, "class_name": "kitchen", "category": "Rooms", "properties": [], "states": []},
                  {"id": 2, "class_name": "character", "properties": [], "states": []},
                  {"id": 3, "class_name": "toaster", "properties": ["HAS_SWITCH"], "states": ["OFF"]}],
        "edges": [{"from_id": 2, "relation_type": "INSIDE", "to_id": 1},
                  {"from_id": 3, "relation_type": "INSIDE", "to_id": 1}]}'

# From an instruction to goals, subgoals and a plan.
post plan <<JSON
{"world": "virtualhome", "scene": $scene, "instruction": "Turn on the toaster"}
JSON

# A plan of your own. The verdict names the step that fails, and why.
post verify <<JSON
{"world": "virtualhome", "scene": $scene, "goals": ["ON(toaster)"], "plan": ["SWITCHON(toaster)"]}
JSON

# What cannot be done is refused with a stable code, here no_plan.
post actions <<JSON
{"world": "virtualhome", "scene": $scene, "goals": ["ON(toaster)", "OFF(toaster)"]}
JSON
