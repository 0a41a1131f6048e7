"""Distillation pipelines that train a student model from a recipe, for the service to host."""

import os

from groundplan_services.privacy import EVERYWHERE

os.environ.update(EVERYWHERE)  # TRL sends telemetry unless this is set before it is imported.
