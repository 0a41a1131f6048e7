# One model for all text policies, learned from the planner's episodes in generated kitchens, then by DAgger.
version: 1
kind: policy
name: policy
base: HuggingFaceTB/SmolLM2-135M-Instruct
shrink: {layers: 4, hidden: 96, heads: 4, width: 192, vocabulary: 2048}
context: 192
episodes: [2600, 300, 300]
stages:
  - {objective: finetuning, epochs: 2, batch: 16, accumulate: 2, optimizer: muon, learning_rate: 6.0e-3, beta2: 0.95, warmup: 0.02, schedule: linear}
  - {objective: finetuning, epochs: 2, batch: 16, accumulate: 2, optimizer: muon, learning_rate: 4.0e-3, weight_decay: 0.05, beta2: 0.95, warmup: 0.05, schedule: linear}
  - {objective: finetuning, batch: 16, accumulate: 2, optimizer: muon, learning_rate: 2.0e-3, weight_decay: 0.05, beta2: 0.95, warmup: 0.05, schedule: linear}
test: {episodes: 10}
