"""Class-incremental learning for image classifiers. Plugins import from `clt.api`."""
