"""Calls to git, scratch clones, and the repository that a step gets."""
