"""World models: the state representation and transition rules of each simulator."""
