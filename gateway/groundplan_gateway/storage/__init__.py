"""The response cache, and the stores of scenes and episodes that workers share."""
