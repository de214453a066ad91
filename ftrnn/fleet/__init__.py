"""Estimators on tables. Their public names are in the package `ftrnn` itself."""
