# Graph-in-Graph's encoder, learned from the planner's episodes in generated kitchens, and tested in others.
version: 1
kind: graph
name: graph-encoder
base: HuggingFaceTB/SmolLM2-135M-Instruct # It is not trained: serve.yaml's policy asks it.
tasks: generated
episodes: 400
validation: 30
network: {width: 64, layers: 3, heads: 4}
loss: {margin: 1.0, uniformity: [0.1, 1, 10], next_action: 16}
training: {steps: 700, trial_steps: 80, batch: 96, learning_rate: 3.0e-3}
test: {bank: 50, episodes: 50, states: 500}
