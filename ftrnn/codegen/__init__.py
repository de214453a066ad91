"""From a step's graph to code: one intermediate form, and a small printer for each target."""
