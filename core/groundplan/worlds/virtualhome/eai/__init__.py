"""VirtualHome's benchmark prompts: parsing, prompt fields and answer formats."""
