# A short finetuning on the planner's plans, then GRPO with the reward of /v1/rewards. The report has the score
# before and after GRPO, on generated tasks whose prompts occur in neither stage.
version: 1
name: virtualhome-actions-grpo
base: HuggingFaceTB/SmolLM2-135M-Instruct
shrink: {layers: 4, hidden: 128, width: 256, vocabulary: 1024}
prompt: terse
context: 80
held_out: 0.15
sources:
  - {route: virtualhome/actions, tasks: generated, count: 4000, labels: planner}
stages:
  - {objective: finetuning, optimizer: muon, steps: 30, batch: 12, accumulate: 2, learning_rate: 8.0e-3, beta2: 0.95, warmup: 0.03, schedule: linear}
  - {objective: grpo, optimizer: muon, steps: 400, batch: 64, samples: 8, entropy_target: 0.7, learning_rate: 1.0e-3, beta2: 0.95, warmup: 0.03, schedule: linear}
test: {route: virtualhome/actions, count: 500, before: false}
