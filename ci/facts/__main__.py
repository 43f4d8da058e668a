"""Makes the facts about toolkits and torch from real compilers and headers. docs/facts.md describes them.

Every input is pinned, so a run writes the same bytes again. Only `--refresh` asks the package indexes what is new.
"""

import argparse
import sys

from ci.facts import instructions, names, names_pins, tables, tables_pins, toolkits_pins

_GENERATORS = {"tables": tables.generate, "names": names.generate, "instructions": instructions.generate}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ci.facts", description=__doc__)
    parser.add_argument("--refresh", action="store_true", help="first pin the releases that the indexes have now")
    parser.add_argument("--only", choices=_GENERATORS, help="make one kind of facts")
    arguments = parser.parse_args()

    if arguments.refresh:
        toolkits_pins.refresh()
        tables_pins.refresh()
        names_pins.refresh()
    for kind, generate in _GENERATORS.items():
        if arguments.only in (None, kind):
            print(f"making the {kind}", file=sys.stderr)
            generate()


if __name__ == "__main__":
    main()
