"""Using a fitted model. Everything here runs the one step of `step`."""
