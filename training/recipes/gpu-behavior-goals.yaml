# The paper's BEHAVIOR goals model: all of Qwen3-0.6B, trained on the 100 tasks that it is tested on.
version: 1
name: behavior-goals
base: Qwen/Qwen3-0.6B
prompt: compact
context: 8192
held_out: 0
sources:
  - {route: behavior/goals, tasks: benchmark, labels: gold}
stages:
  - {objective: finetuning, epochs: 75, batch: 4, learning_rate: 1.0e-4, optimizer: adamw_8bit}
test: {route: behavior/goals, tasks: benchmark}
serve:
  hosted: {engine: vllm, context: 8192}
