# Goals, learned from generated instructions and from the benchmark's labels for 18 of its 26 titles. The test
# is on the other 8 titles.
version: 1
name: virtualhome-goals
base: HuggingFaceTB/SmolLM2-135M-Instruct
shrink: {layers: 3, hidden: 128, width: 256, vocabulary: 1536}
prompt: terse
context: 112
held_out: 0.3
split_by: title
sources:
  - {route: virtualhome/goals, tasks: generated, count: 5000, labels: gold}
  - {route: virtualhome/goals, tasks: benchmark, labels: gold, repeat: 3}
stages:
  - {objective: finetuning, optimizer: muon, epochs: 2, batch: 10, accumulate: 2, learning_rate: 5.0e-3, beta2: 0.95, warmup: 0.03, schedule: linear}
test: {route: virtualhome/goals, tasks: benchmark_held_out, before: false}
serve:
  step:
    vote: {samples: 4, node: 2, edge: 2, action: 2}
