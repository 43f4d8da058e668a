"""Reads what is really in a wheel or a library."""
