"""Sequences: read from files, encoded as one array, and the words that occur in them."""
