"""World-independent plan validation and search."""
