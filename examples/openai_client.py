"""Calls a running service as if it were a model, as a benchmark harness would. Needs `openai`."""

import argparse
import os

from openai import OpenAI

from groundplan.eai.scoring import benchmark_prompts

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url", nargs="?", default="http://127.0.0.1:8000")
parser.add_argument("--sample", type=int, default=3, help="how many prompts to ask")
options = parser.parse_args()

client = OpenAI(base_url=f"{options.url}/v1", api_key=os.environ.get("GROUNDPLAN_API_KEY", "none"))
for task, prompt in list(benchmark_prompts("gi", "behavior").items())[: options.sample]:
    reply = client.chat.completions.create(model="groundplan", messages=[{"role": "user", "content": prompt}])
    metadata = reply.to_dict()["groundplan"]  # The one field that OpenAI's protocol lacks.
    print(task, reply.choices[0].message.content, metadata, sep="\n  ")
