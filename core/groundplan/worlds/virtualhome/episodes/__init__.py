"""VirtualHome episodes: observation parsing and state tracking."""
