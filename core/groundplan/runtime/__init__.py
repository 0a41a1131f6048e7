"""Per-request and per-process infrastructure: deadlines, tracing, worker pools and loaded resources."""
