"""Turns the API table into a header and bindings."""
