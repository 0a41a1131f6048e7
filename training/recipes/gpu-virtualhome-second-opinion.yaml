# The second model of the paper's confidence filter: a LoRA on Qwen3-32B, across tasks, with no adaptation.
version: 1
name: second-opinion
base: Qwen/Qwen3-32B
lora: {rank: 4, alpha: 128, dropout: 0.05}
zero: 2
prompt: official
context: 4096
held_out: 0
sources:
  - {route: virtualhome/goals, tasks: benchmark, labels: gold}
  - {route: virtualhome/subgoals, tasks: benchmark, labels: planner}
  - {route: virtualhome/actions, tasks: benchmark, labels: planner}
stages:
  - {objective: finetuning, epochs: 10, batch: 1, accumulate: 8, learning_rate: 2.0e-4}
test: {route: virtualhome/subgoals, tasks: benchmark}
serve:
  hosted: {engine: vllm, context: 16384}
