# The config of the Compose services, on top of their profile. See docs/reference/configuration.md.
version: 1
