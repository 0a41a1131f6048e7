"""Episodes of Meta-World's scripted experts, rendered with ground-truth depth, masks and state."""

from groundplan.control.extra import select_headless_renderer

select_headless_renderer()
