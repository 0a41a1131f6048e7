"""The pipeline for text recipes: labels, datasets, training and evaluation of students."""
