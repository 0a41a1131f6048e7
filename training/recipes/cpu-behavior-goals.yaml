# The paper's BEHAVIOR goals model, on a CPU. It memorizes the 100 tasks that it is tested on, so its score is a seen one.
version: 1
name: behavior-goals
base: HuggingFaceTB/SmolLM2-135M-Instruct
shrink: {layers: 2, hidden: 128, width: 256, vocabulary: 2048}
prompt: terse
context: 320
held_out: 0
sources:
  - {route: behavior/goals, tasks: benchmark, labels: gold}
stages:
  - {objective: finetuning, optimizer: muon, epochs: 40, batch: 5, accumulate: 2, learning_rate: 6.0e-3, beta2: 0.95, warmup: 0.03, schedule: linear}
test: {route: behavior/goals, tasks: benchmark, before: false}
