"""Formats tasks as prompts, and parses model output into answers."""
