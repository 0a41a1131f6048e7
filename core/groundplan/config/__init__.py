"""Settings, the config file and its profiles. The CLI imports this package, so it imports nothing."""
