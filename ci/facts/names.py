"""Makes the tables of which releases declare each name, in src/crosswarp/catalog/declared/.

    python -m ci.facts.names

What each release declares is cached, by its pins and the code that read it. Remove the cache's `declarations` folder
to read them all again.
"""

import hashlib
import sys
from pathlib import Path

import msgspec

from ci.facts import names_compare, names_published, names_read, names_sources, wheels
from ci.facts.names_model import Declarations
from crosswarp.catalog import names
from crosswarp.catalog.names import Arity, Name, NameKind, Product
from crosswarp.versions import Version

_READING_CODE = ("names_libclang.py", "names_model.py", "names_read.py", "names_walk.py")


def generate() -> None:
    """Write every product's table, and the list of the words that change."""
    for product in Product:
        write_table(product)
    write_changing_words()


def write_table(product: Product) -> None:
    read = {}
    for release in names_sources.releases(product):
        read[Version.parse(release)] = declarations(product, release)
    facts = names_compare.compare(product, read)
    if product is Product.ROCM:
        facts = names_published.add_to(facts)
    _replace(f"{product}.tsv", table_text(facts))


def write_changing_words() -> None:
    words = set()
    for product in Product:
        for name in names.Table(product, names.FOLDER / f"{product}.tsv").every_name():
            if name.kind is not NameKind.HEADER and (name.lacking or len(name.arities) > 1):
                words.add(name.name.rpartition("::")[2])
    _replace(names.CHANGING_WORDS, "".join(f"{word}\n" for word in sorted(words)))


def _replace(filename: str, text: str) -> None:
    # A running `lint` has the old file mapped, and would crash if that were cut short.
    scratch = names.FOLDER / f"{filename}.partial"
    scratch.write_text(text)
    scratch.replace(names.FOLDER / filename)


def declarations(product: Product, release: str) -> Declarations:
    """Read a release's headers, or take what was read from the cache."""
    source = names_sources.source(product, release)
    digest = hashlib.sha256(msgspec.json.encode(source, enc_hook=str))
    for module in _READING_CODE:
        digest.update(Path(__file__).with_name(module).read_bytes())

    folder = wheels.CACHE / "declarations" / f"{product}-{release}-{digest.hexdigest()[:16]}"
    with wheels.filling(folder) as scratch:
        if scratch:
            found = names_read.read(source)
            print(f"read {product} {release}, with {len(found.errors)} parse errors", file=sys.stderr)
            (scratch / "found.msgpack").write_bytes(msgspec.msgpack.encode(found))
    return msgspec.msgpack.decode((folder / "found.msgpack").read_bytes(), type=Declarations)


def table_text(facts: list[Name]) -> str:
    """Write names in the form that `crosswarp.catalog.names.Table` reads."""
    known: set[Version] = set()
    for name in facts:
        known.update(name.having, name.lacking)
    releases = sorted(known)

    rows = []
    for name in facts:
        scope, _, word = name.name.rpartition("::")
        columns = [
            word,
            scope,
            name.kind,
            _runs(name.having, releases),
            _runs(name.lacking, releases),
            name.header or "",
            " ".join(_arity(arity, releases) for arity in name.arities),
            name.replacement or "",
            _runs(name.published, releases),
        ]
        rows.append("\t".join(columns).rstrip("\t"))
    title = " ".join(["releases", *map(str, releases)])
    return "\n".join([title, *sorted(rows)]) + "\n"


def _arity(arity: Arity, releases: list[Version]) -> str:
    numbers = [str(count) for count in sorted(arity.counts)]
    if arity.at_least is not None:
        numbers.append(f"{arity.at_least}+")
    return f"{_runs(arity.releases, releases)}={','.join(numbers)}"


def _runs(some: tuple[Version, ...], releases: list[Version]) -> str:
    runs: list[list[Version]] = []
    was_in = False
    for release in releases:
        is_in = release in some
        if is_in and was_in:
            runs[-1].append(release)
        elif is_in:
            runs.append([release])
        was_in = is_in

    parts = []
    for run in runs:
        if run[-1] == releases[-1]:
            parts.append(f"{run[0]}-")
        elif len(run) > 1:
            parts.append(f"{run[0]}-{run[-1]}")
        else:
            parts.append(str(run[0]))
    return ",".join(parts)


if __name__ == "__main__":
    generate()
