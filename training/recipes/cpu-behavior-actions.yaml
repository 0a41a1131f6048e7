# The paper's BEHAVIOR actions model, on a CPU. It is trained on the 100 tasks that it is tested on, so its score is
# a seen one. The generated tasks are for everything else.
version: 1
name: behavior-actions
base: HuggingFaceTB/SmolLM2-135M-Instruct
shrink: {layers: 4, hidden: 128, width: 256, vocabulary: 640}
prompt: terse
context: 320
held_out: 0
sources:
  - {route: behavior/actions, tasks: benchmark, labels: planner, repeat: 30}
  - {route: behavior/actions, tasks: generated, count: 5000, labels: planner}
stages:
  - {objective: finetuning, optimizer: muon, batch: 4, accumulate: 3, learning_rate: 6.0e-3, beta2: 0.95, warmup: 0.03, schedule: linear}
test: {route: behavior/actions, tasks: benchmark, before: false}
