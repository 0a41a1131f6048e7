# The paper's VirtualHome action model: a LoRA on Qwen3-32B, adapted to every prompt of both simulators, then
# finetuned on actions alone. It had two H100s, and a teacher's labels where these are the planner's.
version: 1
name: virtualhome-actions
base: Qwen/Qwen3-32B
lora: {rank: 4, alpha: 128, dropout: 0.05}
zero: 2
prompt: official
context: 4096
held_out: 0
sources:
  - {route: virtualhome/actions, tasks: benchmark, labels: planner}
  - {route: virtualhome/goals, tasks: benchmark, teaches: []}
  - {route: virtualhome/subgoals, tasks: benchmark, teaches: []}
  - {route: virtualhome/transitions, tasks: benchmark, teaches: []}
  - {route: behavior/goals, tasks: benchmark, teaches: []}
  - {route: behavior/subgoals, tasks: benchmark, teaches: []}
  - {route: behavior/actions, tasks: benchmark, teaches: []}
  - {route: behavior/transitions, tasks: benchmark, teaches: []}
stages:
  - {objective: adaptation, epochs: 2, batch: 1, accumulate: 8, learning_rate: 2.0e-4}
  - {objective: finetuning, epochs: 20, batch: 1, accumulate: 8, learning_rate: 2.0e-4}
test: {route: virtualhome/actions, tasks: benchmark}
serve:
  hosted: {engine: vllm, context: 16384}
  step: {top_p: 0.9}
