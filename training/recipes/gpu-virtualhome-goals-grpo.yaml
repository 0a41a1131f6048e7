# GRPO on a QLoRA, rewarded by F1 and format. The paper's run collapsed after about one epoch and was dropped.
# Its settings are not published, so these are ours.
version: 1
name: virtualhome-goals
base: Qwen/Qwen3-4B
lora: {rank: 16, alpha: 32, quantized: true}
prompt: official
context: 8192
held_out: 0.1
sources:
  - {route: virtualhome/goals, tasks: benchmark, labels: gold}
stages:
  - {objective: finetuning, epochs: 1, batch: 4, learning_rate: 2.0e-4}
  - {objective: grpo, epochs: 1, batch: 4, samples: 4, learning_rate: 5.0e-6}
test: {route: virtualhome/goals}
serve:
  hosted: {engine: vllm, context: 8192}
