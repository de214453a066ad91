"""Fitting one system's own parameters while the shared ones stay as they are."""
