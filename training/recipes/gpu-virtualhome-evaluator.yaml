# The paper's learned evaluator: a LoRA on Qwen3-32B that learns from a teacher's right and wrong rounds.
# Its own settings are not published, so they are the other 32B models'.
version: 1
name: evaluator
base: Qwen/Qwen3-32B
lora: {rank: 4, alpha: 128, dropout: 0.05}
zero: 2
prompt: official
context: 4096
held_out: 0.1
teacher:  # Name yours here, with its prices and the most that you will spend.
  url: http://127.0.0.1:8080/v1
  model: teacher
  prompt: official
  rounds: 4
  input_price: 0
  output_price: 0
  budget: 0
sources:
  - {route: virtualhome/subgoals, tasks: benchmark, labels: teacher, teaches: [verdicts]}
  - {route: virtualhome/subgoals, tasks: generated, count: 700, labels: planner, teaches: [verdicts]}
stages:
  - {objective: finetuning, epochs: 10, batch: 1, accumulate: 8, learning_rate: 2.0e-4}
test: {route: virtualhome/subgoals, of: verdicts}
serve:
  hosted: {engine: vllm, context: 16384}
