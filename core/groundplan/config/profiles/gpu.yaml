# The serving table of the winning system, on two 80 GB GPUs: one for the 32B base, one for the rest.
version: 1
hosted:
  - name: qwen3-32b
    weights: Qwen/Qwen3-32B
    engine: vllm
    context: 16384
    adapters:
      virtualhome-actions: AxisTilted2/qwen3-32b-domain2ep-vas20ep
  - name: behavior-goals
    weights: AxisTilted2/b_gi_Qwen-0.6B-FINALSUB
    engine: vllm
    gpu: 0.08
    context: 8192
  - name: behavior-subgoals
    weights: AxisTilted2/b_sd_Qwen-0.6B-FINALSUB
    engine: vllm
    gpu: 0.08
    context: 8192
  - name: behavior-actions
    weights: AxisTilted2/b_as_2_Qwen-0.6B-FINALSUB
    engine: vllm
    gpu: 0.08
    context: 8192
  - name: behavior-transitions
    weights: AxisTilted2/b_compiled_model_Qwen-0.6B-TM-2-FINALSUB
    engine: vllm
    gpu: 0.08
    context: 8192
  - name: qwen3-vl-8b  # With --vision.
    weights: Qwen/Qwen3-VL-8B-Instruct
    engine: vllm
    gpu: 0.4
    context: 16384

awaited:
  virtualhome-goals:
    recipe: >-
      To make it, run `groundplan distill training/recipes/gpu-virtualhome-goals.yaml -o DIR`.
      Then name DIR/weights under `weights`.
    hosted: {engine: vllm, gpu: 0.2, context: 8192}
  virtualhome-transitions:
    recipe: >-
      To make it, run `groundplan distill training/recipes/gpu-virtualhome-transitions.yaml -o DIR`.
      Then name DIR/weights under `weights`.
    hosted: {engine: vllm, gpu: 0.08, context: 8192}
  evaluator:
    recipe: >-
      To make it, run `groundplan distill training/recipes/gpu-virtualhome-evaluator.yaml -o DIR`.
      Then name DIR/weights under `weights`.
    adapter_of: qwen3-32b
  second-opinion:
    recipe: >-
      To make it, run `groundplan distill training/recipes/gpu-virtualhome-second-opinion.yaml -o DIR`.
      Then name DIR/weights under `weights`.
    adapter_of: qwen3-32b
  robodecision:
    recipe: >-
      To make it, run `groundplan distill training/recipes/gpu-vision.yaml -o DIR`.
      Then name DIR/weights under `weights`.
    adapter_of: qwen3-vl-8b
  frontier:
    recipe: The paper asks Gemini 3. No hosted API is called unless you name one under `models`.
  frontier-fallback:
    recipe: The paper asks GPT-5-mini when Gemini fails. Name one under `models`.

vision:
  model: [robodecision, qwen3-vl-8b]
  max_tokens: 2048

routes:
  virtualhome/goals:
    - model: virtualhome-goals
      prompt: official
      vote: {samples: 4, node: 2, edge: 2, action: 1}
    - interpreter
  virtualhome/subgoals:
    - model: [frontier, frontier-fallback]
      prompt: official
      examples: 5
      refine: {rounds: 1, evaluator: evaluator, second_opinion: second-opinion}
    - planner
  virtualhome/actions:
    - {model: virtualhome-actions, prompt: official, top_p: 0.9, repair: true}
    - planner
  virtualhome/transitions:
    - {model: virtualhome-transitions, prompt: compact, per_action: true}
    - library
  behavior/goals:
    - {model: behavior-goals, prompt: compact}
    - interpreter
  behavior/subgoals:
    - {model: behavior-subgoals, prompt: compact}
    - planner
  behavior/actions:
    - {model: behavior-actions, prompt: compact, max_tokens: 4096, repair: true}
    - planner
  behavior/transitions:
    - {model: behavior-transitions, prompt: official}
    - library
