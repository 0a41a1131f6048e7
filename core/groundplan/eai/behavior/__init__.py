"""The benchmark's BEHAVIOR prompts, answer formats, tasks and simulator."""
