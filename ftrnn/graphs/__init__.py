"""Transformations of PyTensor graphs, and the loop that runs a recurrence. Private to ftrnn.

Terms used throughout:

- A *window* is one sequence of a batch. A *case* is a group of windows that share all their weights: those
  of one system, and of one member of an ensemble.
- A *stacked* array holds a value for each case; `stacked.py` gives the layout.
- The *pushforward* is the Jacobian-vector product J v, and v is a *tangent*. The *pullback* is the
  vector-Jacobian product J' u, and u is a *cotangent*. `push` and `pull` evaluate them.
- Derivatives are taken with respect to the *varying* inputs, and not the *fixed* ones.
"""
