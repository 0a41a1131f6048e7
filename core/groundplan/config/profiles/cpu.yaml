version: 1
demonstration: >-
  This is a demonstration: the stock SmolLM2-135M is asked first on the actions route. It was never trained
  to plan, so search mends or replaces most of its plans. Train students for every route with
  `groundplan distill cpu-students`, or host a model of your own with --config.
vision_demonstration: >-
  This is a demonstration: the stock SmolVLM-256M answers questions about frames. It was never trained on
  robots, and gives no reasons. Train a student with training/recipes/cpu-vision.yaml.
hosted:
  - name: smol
    weights: HuggingFaceTB/SmolLM2-135M-Instruct
    context: 4096
  - name: smolvlm  # With --vision.
    weights: HuggingFaceTB/SmolVLM-256M-Instruct
    context: 8192
vision: {model: smolvlm, reasoned: false, max_tokens: 512}
routes:
  virtualhome/actions:
    - {model: smol, prompt: rewritten, max_tokens: 128, repair: true}
    - planner
