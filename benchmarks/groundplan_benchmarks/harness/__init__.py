"""What the benchmarks share: options, child servers, load generation, episodes and statistics."""
