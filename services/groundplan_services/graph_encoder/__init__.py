"""The graph attention network that embeds scene graphs."""
