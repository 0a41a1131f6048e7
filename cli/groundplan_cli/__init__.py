"""The `groundplan` command."""
