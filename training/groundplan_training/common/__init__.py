"""Infrastructure that all recipe kinds share: run directories, the trainer and cached model calls."""
