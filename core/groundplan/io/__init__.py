"""Reading of user files, downloads and on-disk caches."""
