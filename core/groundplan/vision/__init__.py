"""Visual question answering on camera frames. Importing this package requires no optional dependency."""
