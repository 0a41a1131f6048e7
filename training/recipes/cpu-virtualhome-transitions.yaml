# The paper's transition model, on a CPU: an action's name in, its schema out. It learns the gold schemas by
# heart, so its score is a seen one.
version: 1
name: virtualhome-transitions
base: HuggingFaceTB/SmolLM2-135M-Instruct
shrink: {layers: 4, width: 256, vocabulary: 1024}
prompt: compact
per_action: true
context: 256
held_out: 0
sources:
  - {route: virtualhome/transitions, tasks: benchmark, labels: gold}
stages:
  - {objective: finetuning, epochs: 200, batch: 8, learning_rate: 1.0e-3, beta2: 0.95, warmup: 0.05}
test: {route: virtualhome/transitions, tasks: benchmark}
