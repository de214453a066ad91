"""Readers of symbol files and of other programs' models."""
