"""Checks the name facts against real compilers, on uses drawn at random from their boundaries.

    python -m benchmarks.names [--seed N] [--uses N] [--product NAME] [--release X.Y] [--lint] [--no-compilers]

A boundary is a pair of releases between which a name was added, was removed or changed its number of arguments. The
draw picks a product, a kind of boundary and a kind of name with equal odds, and then one such boundary. A use is right
if the compiler accepts it on one side and refuses it on the other. With `--lint`, `crosswarp lint` must also flag it on
the refusing side only.
"""

import argparse
import itertools
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks import names_probes
from benchmarks.names_probes import MOST_ARGUMENTS, Answer, Use
from ci.facts import names_sources, toolkits
from crosswarp.catalog import names
from crosswarp.catalog.names import Name, NameKind, Product
from crosswarp.versions import Version

SPARE = 1.3
"""More uses are drawn than were asked for, to take the place of those that can't be written."""


def change_of(use: Use) -> str:
    if use.argument_count is not None:
        return "arguments"
    return "added" if use.accepted_by > use.refused_by else "removed"


def boundaries(name: Name, buildable: list[Version]) -> Iterator[Use]:
    known = [release for release in buildable if release in name.having or release in name.lacking]
    known = [release for release in known if release not in name.published]
    for older, newer in itertools.pairwise(known):
        for one, other in ((older, newer), (newer, older)):
            if one in name.having and other in name.lacking:
                yield Use(name, None, one, other)
            if len(name.arities) < 2:
                continue
            for count in range(MOST_ARGUMENTS):
                if name.takes(one, count) and name.takes(other, count) is False:
                    yield Use(name, count, one, other)
                    break  # or a macro that became variadic would fill the draw


def draw(products: list[Product], only: list[str], seed: int, count: int) -> list[Use]:
    pools: dict[Product, dict[str, dict[NameKind, list[Use]]]] = {}
    for product in products:
        releases = toolkits.nvcc_releases() if product is Product.CUDA else names_sources.releases(product)
        buildable = [Version.parse(release) for release in releases if not only or release in only]
        pools[product] = defaultdict(lambda: defaultdict(list))
        for name in names.every_name(product):
            if product is Product.TORCH and (name.header or "").endswith(".cuh"):
                continue  # g++ can't read these
            for use in boundaries(name, buildable):
                pools[product][change_of(use)][name.kind].append(use)

    generator = random.Random(seed)
    drawn: list[Use] = []
    while len(drawn) < count:
        by_change = pools[generator.choice(products)]
        by_kind = by_change[generator.choice(sorted(by_change))]
        pool = by_kind[generator.choice(sorted(by_kind))]
        if pool:
            drawn.append(pool.pop(generator.randrange(len(pool))))
    return drawn


def by_release(uses: list[Use]) -> dict[tuple[Product, Version], list[Use]]:
    groups = defaultdict(list)
    for use in uses:
        groups[use.name.product, use.accepted_by].append(use)
        groups[use.name.product, use.refused_by].append(use)
    return dict(sorted(groups.items()))


def compile_all(uses: list[Use]) -> dict[tuple[Use, Version], Answer]:
    answers = {}
    for (product, release), group in by_release(uses).items():
        print(f"{product} {release}: {len(group)} uses", file=sys.stderr)
        for batch in names_probes.batches(group):
            for use, answer in zip(batch, names_probes.ask(product, release, batch), strict=True):
                answers[use, release] = answer
            # A release has a name if any of its archs does.
            again = [use for use in batch if use.accepted_by == release and answers[use, release] is Answer.REFUSED]
            if again and product is not Product.TORCH:
                for use, answer in zip(again, names_probes.ask(product, release, again, second_try=True), strict=True):
                    answers[use, release] = answer
    return answers


def verdict(use: Use, accepting: Answer, refusing: Answer) -> str:
    if refusing in (Answer.ACCEPTED, Answer.COUNT_FITS):
        return "WRONG: false lacking"
    if accepting is Answer.REFUSED:
        return "WRONG: false having"
    if Answer.LOST in (accepting, refusing):
        return "WRONG: no answer"
    if accepting in (Answer.UNWRITABLE, Answer.NO_MATCH):
        return "set aside"
    # Where the whole class is missing, its member is refused too.
    if refusing is Answer.UNWRITABLE and not class_is_lacking(use):
        return "set aside"
    return "right" if accepting is Answer.ACCEPTED else "right, by the compiler's notes"


def class_is_lacking(use: Use) -> bool:
    scopes = names.find(use.name.name.rpartition("::")[0])
    return any(use.refused_by in scope.lacking for scope in scopes if scope.product is use.name.product)


def as_written(use: Use) -> str:
    """Write a use as a project would. Only `lint` reads it, so the arguments need no types."""
    name = use.name
    if name.kind is NameKind.HEADER:
        return f"#include <{name.name}>\n"
    count = use.argument_count
    if count is None:
        count = min(names_probes.accepted_counts(use), default=None)
    call = "" if count is None else f"({', '.join(['value'] * count)})"
    scope, _, word = name.name.rpartition("::")

    include = f"#include <{name.header}>\n" if name.header else ""
    if name.kind is NameKind.NAMESPACE:
        return f"{include}using namespace {name.name};\n"
    if name.kind is NameKind.TYPE:
        return f"{include}void run({name.name}* value) {{}}\n"
    if name.kind is NameKind.MEMBER and not name.name.startswith("cub::Device"):  # those are all static
        return f"{include}void run({scope}& object, int value) {{ consume(object.{word}{call}); }}\n"
    return f"{include}void run(int value) {{ consume({name.name}{call}); }}\n"


def lint_all(uses: list[Use]) -> set[tuple[Use, Version]]:
    """Give the sides on which `lint` flags each use, when the project supports that release alone."""
    flagged = set()
    for (product, release), group in by_release(uses).items():
        support = {"cuda": "none", "rocm": "none"} if product is Product.ROCM else {"cuda": "12.8", "rocm": "none"}
        support[product] = str(release)
        command = [sys.executable, "-m", "crosswarp", "lint", "--format", "json", "--hipify", "false"]
        for key, value in support.items():
            command += ["--support", f"{key}={value}"]
        suffix = ".hip" if product is Product.ROCM else ".cu"
        with tempfile.TemporaryDirectory() as folder:
            for number, use in enumerate(group):
                Path(folder, f"{number}{suffix}").write_text(as_written(use))
            output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False).stdout
        for finding in json.loads(output)["findings"]:
            if finding["rule"] == "unavailable-name":
                flagged.add((group[int(Path(finding["path"]).stem)], release))
    return flagged


def describe(use: Use) -> str:
    call = "" if use.argument_count is None else f" with {use.argument_count} arguments"
    name = use.name
    return f"{name.product} {name.kind} {name.name}{call}: in {use.accepted_by}, not in {use.refused_by}"


def check_compilers(drawn: list[Use], wanted: int) -> list[Use]:
    """Print the verdicts on the first `wanted` uses that can be written, and return those."""
    answers = compile_all(drawn)
    verdicts: Counter[str] = Counter()
    kept: list[Use] = []
    for use in drawn:
        if len(kept) == wanted:
            break
        accepting = answers[use, use.accepted_by]
        refusing = answers[use, use.refused_by]
        found = verdict(use, accepting, refusing)
        verdicts[found] += 1
        if found != "set aside":
            kept.append(use)
        if not found.startswith("right"):
            print(f"{found}: {describe(use)} ({accepting.value}; {refusing.value})")
    print(f"\ncompilers, {len(kept)} uses: {dict(verdicts)}")
    return kept


def check_lint(uses: list[Use]) -> None:
    flagged = lint_all(uses)
    verdicts: Counter[str] = Counter()
    for use in uses:
        if (use, use.accepted_by) in flagged:
            found = "false alarm"
        elif (use, use.refused_by) in flagged:
            found = "right"
        else:
            found = "missed"
        verdicts[found] += 1
        if found != "right":
            print(f"lint, {found}: {describe(use)}")
    print(f"\nlint, {len(uses)} uses: {dict(verdicts)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--uses", type=int, default=200)
    parser.add_argument("--product", type=Product, action="append", choices=list(Product))
    parser.add_argument("--release", action="append", help="draw boundaries between these releases only")
    parser.add_argument("--lint", action="store_true")
    parser.add_argument("--no-compilers", action="store_true")
    arguments = parser.parse_args()

    drawn = draw(arguments.product or list(Product), arguments.release, arguments.seed, int(arguments.uses * SPARE))
    if arguments.no_compilers:
        uses = drawn[: arguments.uses]
    else:
        uses = check_compilers(drawn, arguments.uses)
    print("products:", dict(Counter(str(use.name.product) for use in uses)))
    print("changes:", dict(Counter(change_of(use) for use in uses)))
    print("kinds:", dict(Counter(str(use.name.kind) for use in uses)))
    if arguments.lint:
        check_lint(uses)


if __name__ == "__main__":
    main()
