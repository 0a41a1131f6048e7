# The paper's transition model, on a CPU: an action's name in, its schema out. It memorizes the gold schemas, so its
# score is a seen one.
version: 1
name: behavior-transitions
base: HuggingFaceTB/SmolLM2-135M-Instruct
shrink: {layers: 2, hidden: 128, width: 256, vocabulary: 1024}
prompt: compact
per_action: true
context: 256
held_out: 0
sources:
  - {route: behavior/transitions, tasks: benchmark, labels: gold}
stages:
  - {objective: finetuning, optimizer: muon, epochs: 80, batch: 8, learning_rate: 5.0e-3, beta2: 0.95, warmup: 0.05, schedule: linear}
test: {route: behavior/transitions, tasks: benchmark, before: false}
