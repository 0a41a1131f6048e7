"""Maps a task sentence to ALFWorld goals with the shared instruction parser."""
