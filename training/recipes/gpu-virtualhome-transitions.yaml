# The paper's VirtualHome transition model: all of Qwen3-0.6B, on one action's name an example.
version: 1
name: virtualhome-transitions
base: Qwen/Qwen3-0.6B
prompt: compact
per_action: true
context: 8192
held_out: 0
sources:
  - {route: virtualhome/transitions, tasks: benchmark, labels: gold}
stages:
  - {objective: finetuning, epochs: 100, batch: 4, learning_rate: 1.0e-4, optimizer: adamw_8bit}
test: {route: virtualhome/transitions, tasks: benchmark}
serve:
  hosted: {engine: vllm, context: 8192}
