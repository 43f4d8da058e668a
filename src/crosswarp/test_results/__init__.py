"""Reads which tests a check ran, and how each one ended."""
