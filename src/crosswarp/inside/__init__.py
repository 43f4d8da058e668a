"""Scripts that run inside a variant. Each needs only the standard library, and imports nothing from crosswarp."""

from pathlib import Path

SCRIPTS = Path(__file__).parent
