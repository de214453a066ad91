"""General transformations of PyTensor graphs. Private: `nn` and `optimize` are built on them."""
