"""The measurements of `bench serving`, `bench route` and `bench steps`, which need a hosting extra."""
