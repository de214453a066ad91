"""Many sources of symbols that share one set of operators, each with a few gains of its own."""
