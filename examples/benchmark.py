"""A whole benchmark run: the public prompts are answered, scored by the official scorer, and reported."""

import argparse
import json
from pathlib import Path

from groundplan import Client
from groundplan.eai.scoring import benchmark_prompts, score_file
from groundplan.score_report import write_report

# For each run: name, module, whether the task's own label is excluded from the library, and seen/unseen
# status.
RUNS = [
    ("goals-left-out", "gi", True, "unseen labels; about half the wording seen"),
    ("goals", "gi", False, "seen: the library has the labels"),
    ("subgoals", "sd", False, "seen prompts, no labels"),
    ("actions", "as", False, "seen prompts, no labels"),
    ("transitions", "tm", False, "seen: looked up"),
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="for the answers and report.html")
parser.add_argument("--world", choices=["virtualhome", "behavior"], default="virtualhome")
parser.add_argument("--sample", type=int, help="score this many tasks of each module, not all")
parser.add_argument("--url", help="a running service; by default none is needed")
options = parser.parse_args()
options.output_directory.mkdir(parents=True, exist_ok=True)

client, results = Client(options.url), []
for name, module, leave_one_out, exposure in RUNS:
    prompts = benchmark_prompts(module, options.world)
    rows = [
        {"identifier": task, "llm_output": client.answer(prompt, leave_one_out=leave_one_out).output}
        for task, prompt in prompts.items()
    ]
    (answers := options.output_directory / f"{name}.json").write_text(json.dumps(rows, indent=1))
    scored = score_file(answers, module, options.sample, options.world)
    results.append((scored, exposure))
    print(f"{name:15} {scored.findings['score']:5.1f} on {scored.findings['tasks']} tasks ({exposure})")

write_report(results, options.output_directory / "report.html")
print("The failures are traced in", options.output_directory / "report.html")
