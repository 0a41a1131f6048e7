# The paper's VirtualHome goal model: all of Qwen3-4B, adapted to every prompt of both simulators, then
# finetuned across tasks and datasets. Its rate and batch are not published, so they are the 0.6B models'.
version: 1
name: virtualhome-goals
base: Qwen/Qwen3-4B
prompt: official
context: 8192
held_out: 0
sources:
  - {route: virtualhome/goals, tasks: benchmark, labels: gold}
  - {route: virtualhome/subgoals, tasks: benchmark, labels: planner}
  - {route: virtualhome/actions, tasks: benchmark, labels: planner}
  - {route: behavior/goals, tasks: benchmark, labels: gold}
  - {route: behavior/subgoals, tasks: benchmark, labels: planner}
  - {route: behavior/actions, tasks: benchmark, labels: planner}
  - {route: virtualhome/transitions, tasks: benchmark, teaches: []}
  - {route: behavior/transitions, tasks: benchmark, teaches: []}
stages:
  - {objective: adaptation, epochs: 5, batch: 4, learning_rate: 1.0e-4, optimizer: adamw_8bit}
  - {objective: finetuning, epochs: 10, batch: 4, learning_rate: 1.0e-4, optimizer: adamw_8bit}
test: {route: virtualhome/goals, tasks: benchmark}
serve:
  hosted: {engine: vllm, context: 8192}
  step:
    vote: {samples: 4, node: 2, edge: 2, action: 1}
