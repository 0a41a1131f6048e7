# Eureka without a language model: rewards are mutated. Add a `teacher` to have a model write them.
version: 1
kind: eureka
name: eureka-policy
task: push-v3 # Any Meta-World task.
search: {generations: 4, candidates: 3, validation_scenes: 32}
learner: {iterations: 10, episodes: 32, episode_steps: 24, action_repeat: 5, speed: 0.6, scenes: 64}
test: {scenes: 50, sparse_baseline: false}
