# Plans, learned from the planner on generated tasks only, and tested on the benchmark's public prompts.
version: 1
name: virtualhome-actions
base: HuggingFaceTB/SmolLM2-135M-Instruct
shrink: {layers: 4, hidden: 128, width: 256, vocabulary: 1024}
prompt: terse
context: 80
sources:
  - {route: virtualhome/actions, tasks: generated, count: 12000, labels: planner}
stages:
  - {objective: finetuning, optimizer: muon, epochs: 2, batch: 12, accumulate: 2, learning_rate: 6.0e-3, beta2: 0.95, warmup: 0.02, schedule: linear}
test: {route: virtualhome/actions, tasks: benchmark, before: false}
