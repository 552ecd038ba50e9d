"""What the experiments share: configs, a run's folder, and the way from a config to the library's objects."""
