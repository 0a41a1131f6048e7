"""The Embodied Agent Interface benchmark: its data, prompts, answers and scorer."""
