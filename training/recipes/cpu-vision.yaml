# RoboDecision's three stages on a pruned SmolVLM-256M, with questions on Meta-World's scripted experts.
version: 1
kind: vision
name: robodecision
base: HuggingFaceTB/SmolVLM-256M-Instruct
shrink: {layers: 4, width: 256, vocabulary: 1536, encoder_layers: 3}
frame_size: 128
cache_frames: true
context: 96
answer_tokens: 32
held_out: 0.04
sources:
  - metaworld: [pick-place, push, drawer-open, drawer-close, door-open, window-open, faucet-open, button-press-topdown]
    episodes: 120
    frames: 4
questions: 40000
stages:
  - {objective: finetuning, epochs: 1, batch: 16, accumulate: 2, learning_rate: 1.0e-3, beta2: 0.95, warmup: 0.03, weight_decay: 0.1}
  - {objective: reasoning, epochs: 1, batch: 16, accumulate: 2, learning_rate: 7.0e-4, beta2: 0.95, warmup: 0.03, weight_decay: 0.1}
  - {objective: grpo, steps: 40, batch: 64, samples: 8, learning_rate: 2.0e-5}
test: {count: 400}
