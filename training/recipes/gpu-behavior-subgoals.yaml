# The paper's BEHAVIOR subgoals model: all of Qwen3-0.6B, trained on the 100 tasks that it is tested on.
# The paper had its labels from a teacher in the evaluator loop. The planner gives checked ones for nothing.
version: 1
name: behavior-subgoals
base: Qwen/Qwen3-0.6B
prompt: compact
context: 8192
held_out: 0
sources:
  - {route: behavior/subgoals, tasks: benchmark, labels: planner}
stages:
  - {objective: finetuning, epochs: 100, batch: 4, learning_rate: 1.0e-4, optimizer: adamw_8bit}
test: {route: behavior/subgoals, tasks: benchmark}
serve:
  hosted: {engine: vllm, context: 8192}
