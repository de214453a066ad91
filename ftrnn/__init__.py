"""Learn models of dynamical systems from little data."""
