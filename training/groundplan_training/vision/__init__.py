"""Generates questions about the frames of robot episodes and trains a vision-language student on them."""
