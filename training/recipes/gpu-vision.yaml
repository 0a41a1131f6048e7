# RoboDecision-8B, with the paper's settings. Its data is not public, so the questions are on Meta-World's
# experts: add your own recordings as further sources. The paper's batch is 128, here on eight GPUs.
# It does not give the number of epochs of the first two stages, the frame size, or GRPO's batch.
version: 1
kind: vision
name: robodecision
base: Qwen/Qwen3-VL-8B-Instruct
lora: {rank: 64, alpha: 64, dropout: 0.05}
zero: 3
frame_size: 448
context: 2048
answer_tokens: 2048
sources:
  - metaworld: [pick-place, push, drawer-open, drawer-close, door-open, window-open, faucet-open, button-press-topdown]
    episodes: 250
    frames: 4
stages:
  - {objective: finetuning, batch: 8, accumulate: 2, learning_rate: 2.0e-4, warmup: 0.03, beta2: 0.95, weight_decay: 0.1}
  - {objective: reasoning, batch: 8, accumulate: 2, learning_rate: 2.0e-4, warmup: 0.03, beta2: 0.95, weight_decay: 0.1}
  - {objective: grpo, epochs: 1, batch: 8, accumulate: 2, samples: 8, learning_rate: 5.0e-6}
reward: {reasoning: 0.5, answer: 1.0, form: 0.2}
test: {count: 2000}
serve:
  hosted: {engine: vllm, context: 8192}
