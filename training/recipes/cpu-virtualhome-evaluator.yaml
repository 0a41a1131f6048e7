# Judges subgoals, and writes them too, as a second opinion. Most wrong answers in training leave out a goal, as
# a student's do. The test is of its verdicts, on correct and perturbed lists for held-out tasks.
version: 1
name: virtualhome-evaluator
base: HuggingFaceTB/SmolLM2-135M-Instruct
shrink: {layers: 4, hidden: 128, width: 256, vocabulary: 1024}
prompt: terse
context: 112
sources:
  - {route: virtualhome/subgoals, tasks: generated, count: 7000, labels: planner, teaches: [verdicts], distinct: true, omissions: 0.7}
  - {route: virtualhome/subgoals, tasks: generated, count: 2500, labels: planner, teaches: [answers], distinct: true}
stages:
  - {objective: finetuning, optimizer: muon, epochs: 1, batch: 10, accumulate: 2, learning_rate: 5.0e-3, beta2: 0.95, warmup: 0.03, schedule: linear}
  - {objective: finetuning, optimizer: muon, epochs: 2, batch: 10, accumulate: 2, learning_rate: 5.0e-3, beta2: 0.95, warmup: 0.03, schedule: linear}
test: {route: virtualhome/subgoals, of: verdicts, before: false}
serve:
  step:
    refine: {evaluator: virtualhome-evaluator, retry: permutation, rounds: 10}
