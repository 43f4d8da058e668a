"""What we refuse to read. A file past a limit is reported and left alone, and the scan goes on."""

NESTING = 100
"""Of `#if`, of brackets in a condition, and of macros in macros."""
COMPARISONS = 100
"""With a verdict, in one condition."""
TOKENS = 10_000
"""In one condition, with its macros expanded."""
CASES = 50_000
"""Steps spent on combinations of unknown macros, in one file."""
TOO_DEEP = "conditions, macros or includes depend on each other too deeply"
