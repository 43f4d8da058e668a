"""Containers, conda prefixes and the host behind one interface: prepare a variant, then run jobs in it."""
