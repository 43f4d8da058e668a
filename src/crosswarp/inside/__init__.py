"""Scripts that run in a variant's environment, where crosswarp isn't installed. They import nothing from it."""

from pathlib import Path

SCRIPTS = Path(__file__).parent
