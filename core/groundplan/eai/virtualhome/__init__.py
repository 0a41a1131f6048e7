"""The benchmark's VirtualHome prompts and answers."""
