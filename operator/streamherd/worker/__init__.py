"""The library for Python workers and producers."""
