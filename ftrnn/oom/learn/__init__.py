"""The learners: from counts of words, through the Hankel blocks, to a system, and its refinements."""
