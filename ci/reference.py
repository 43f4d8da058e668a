"""Writes what is generated from matrix/schema.py: the JSON Schema, and the tables of docs/matrix.md."""

import json
import re
from pathlib import Path

from crosswarp.matrix import schema

DOCS = Path(__file__).parents[1] / "docs"


def table(match: re.Match[str]) -> str:
    keys = {}
    for name in match[1].split():
        keys |= getattr(schema, name).keys
    rows = [f"| `{key}` | {text} |" for key, (_, text) in keys.items()]
    return "\n".join([f"<!-- keys: {match[1]} -->", "| Key | Meaning |", "|---|---|", *rows, ""])


def generated() -> dict[Path, str]:
    page = (DOCS / "matrix.md").read_text()
    return {
        DOCS / "matrix.schema.json": json.dumps(schema.json_schema(), indent=1) + "\n",
        DOCS / "matrix.md": re.sub(r"<!-- keys: ([A-Z_ ]+) -->\n(?:\|.*\n)*", table, page),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
