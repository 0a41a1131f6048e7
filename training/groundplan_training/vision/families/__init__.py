"""Question generators of the four families.

A question is generated only if the labels determine its answer unambiguously.
"""
