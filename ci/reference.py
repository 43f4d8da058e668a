"""Writes what is generated from matrix/schema.py: the JSON Schema, and the tables of docs/matrix.md."""

import json
import re
from pathlib import Path

from crosswarp.matrix import schema

DOCS = Path(__file__).parents[1] / "docs"
# A comment such as `<!-- keys: BUILD_STEP CHECK -->`, and the rows of the table below it.
MARKED_TABLE = re.compile(r"<!-- keys: (?P<names>[A-Z_ ]+) -->\n(?:\|.*\n)*")
MAPPINGS = {
    "MATRIX": schema.top_level(),
    "SUPPORT": schema.support(),
    "ROW": schema.row(),
    "BUILD_STEP": schema.BUILD_STEP,
    "CHECK": schema.check(),
    "REQUIRES": schema.REQUIRES,
}


def current_table(marked_table: re.Match[str]) -> str:
    """Write a marked table anew, with the keys of the mappings that its comment names."""
    names = marked_table["names"]
    keys = {}
    for name in names.split():
        keys |= MAPPINGS[name].keys
    lines = [f"<!-- keys: {names} -->", "| Key | Meaning |", "|---|---|"]
    for name, key in keys.items():
        lines.append(f"| `{name}` | {key.description} |")
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    """Map each generated file to the text that it should hold."""
    page = DOCS / "matrix.md"
    return {
        DOCS / "matrix.schema.json": json.dumps(schema.json_schema(), indent=1) + "\n",
        page: MARKED_TABLE.sub(current_table, page.read_text()),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
