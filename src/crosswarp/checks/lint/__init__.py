"""Portability hazards outside guards. `scan.lint` finds them all."""
