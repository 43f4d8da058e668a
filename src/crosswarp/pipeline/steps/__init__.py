"""The kinds of step: build, audit, check and bench."""
