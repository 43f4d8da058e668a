"""Multiplies the rows of `variants` out, and merges the top-level keys into each.

The row `{cuda: [12.4, 12.6], torch: 2.6}` makes the variants `cuda12.4-torch2.6` and `cuda12.6-torch2.6`.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from crosswarp.backends import BACKENDS, Arch, Backend, facts
from crosswarp.matrix.model import BUILD, COMMAND_KEYS, TIERS, Requires, Step, Support, Variant
from crosswarp.matrix.shapes import Fields, did_you_mean
from crosswarp.matrix.validation import row_mistakes

MAX_VARIANTS = 4096
_BENCH_KEYS = ("baseline", "threshold", "budget")


def read_variants(top: Fields, support: Support) -> tuple[Variant, ...]:
    """Make and check the variants of every row. `top` has the top-level keys of matrix.yaml."""
    # Names become folders, and some file systems ignore case.
    by_lower_name: dict[str, Variant] = {}
    for row in top.get("variants", ()):
        for variant in _multiply_out(top, row, support):
            mistakes = row_mistakes(variant, support)
            if mistakes:
                row.at(mistakes[0].key).refuse(mistakes[0].message)
            earlier = by_lower_name.get(variant.name.lower())
            if earlier:
                row.place.refuse(
                    f"line {earlier.line} already makes a variant `{earlier.name}`; give each its own row and `name`"
                )
            if len(by_lower_name) == MAX_VARIANTS:
                row.place.refuse(f"this makes more than {MAX_VARIANTS} variants")
            by_lower_name[variant.name.lower()] = variant
    return tuple(by_lower_name.values())


def _multiply_out(top: Fields, row: Fields, support: Support) -> Iterator[Variant]:
    """Make a variant for each combination of the row's toolkit, torch, gcc and Python versions."""
    common = _common_part(top, row)
    versions = row[common.backend.name] if common.backend.is_gpu else [None]
    torches = row.get("torch") or [None]
    gccs = row.get("gcc") or [None]
    pythons = row.get("python") or [None]
    for version, torch, gcc, python in itertools.product(versions, torches, gccs, pythons):
        variant = replace(common, version=version, torch=torch, gcc=gcc, python=python)
        name = variant.name or _name_from_versions(variant)
        archs = variant.archs or _default_archs(variant, support)
        yield replace(variant, name=name, archs=archs)


def _common_part(top: Fields, row: Fields) -> Variant:
    """Make a variant with all that is the same throughout a row. It has no versions yet."""
    backend = _backend(row)
    if row.get("tiers") == ():
        row.at("tiers").refuse("with no tier this row would never run; name one, like `[nightly]`")
    build = None
    if BUILD in top or BUILD in row:
        build = _step(BUILD, top.get(BUILD), row.get(BUILD))
    return Variant(
        name=row.get("name", ""),
        backend=backend,
        archs=tuple(dict.fromkeys(row.get("archs", ()))),
        image=row.get("image"),
        env={**top.get("env", {}), **row.get("env", {})},
        requires=_requires(top, row),
        build=build,
        checks=_checks(top, row),
        libraries={**top.get("libraries", {}), **row.get("libraries", {})},
        runs_on=row.get("runs-on", ()),
        gpu_runs_on=row.get("gpu-runs-on", ()),
        canary=row.get("canary", False),
        tiers=row.get("tiers", TIERS),
        line=row.place.line,
    )


def _backend(row: Fields) -> Backend:
    """Find the one backend whose key the row sets."""
    named = [backend for backend in BACKENDS.values() if row.get(backend.name)]
    if len(named) != 1:
        row.place.refuse(f"a row needs exactly one of {_backend_keys()}")
    return named[0]


def _backend_keys() -> str:
    """Show how a row names each backend, as in "`cpu: true` and `cuda: VERSION`"."""
    examples = []
    for backend in BACKENDS.values():
        value = "VERSION" if backend.is_gpu else "true"
        examples.append(f"`{backend}: {value}`")
    return f"{', '.join(examples[:-1])} and {examples[-1]}"


def _name_from_versions(variant: Variant) -> str:
    """Make a name such as `cuda12.4-torch2.6-gcc11-py3.11`."""
    name = variant.backend.name
    if variant.version:
        name += str(variant.version)
    if variant.torch:
        name += f"-torch{variant.torch}"
    if variant.gcc:
        name += f"-gcc{variant.gcc}"
    if variant.python:
        name += f"-py{variant.python}"
    return name


def _default_archs(variant: Variant, support: Support) -> tuple[Arch, ...]:
    """Choose the backend's usual arch or, if the toolkit or `support` rules that out, the oldest that both allow."""
    if variant.version is None:
        return ()
    usual = facts.default_arch(variant.backend)
    allowed = [arch for arch in facts.archs(variant.backend, variant.version) if support.has_arch(arch)]
    if allowed and usual not in allowed:
        return (allowed[0],)
    return (usual,)


def _requires(top: Fields, row: Fields) -> Requires:
    """Add the row's packages to the top-level ones, key by key."""
    shared = top.get("requires", {})
    own = row.get("requires", {})
    packages = {key: shared.get(key, ()) + own.get(key, ()) for key in Requires.__struct_fields__}
    return Requires(**packages)


def _checks(top: Fields, row: Fields) -> tuple[Step, ...]:
    """Give the top-level checks as the row changes them.

    A row's `checks` is either a list of the names to keep, or a mapping that adds and changes checks. In the mapping,
    `false` drops a check, and has been read as None.
    """
    shared = top.get("checks", {})
    own = row.get("checks", {})

    def must_exist(name: str) -> None:
        if name not in shared:
            row.at("checks").refuse(f"there is no check `{name}`; {did_you_mean(name, shared)}")

    if isinstance(own, tuple):
        for name in own:
            must_exist(name)
        return tuple(_step(name, shared[name], None) for name in shared if name in own)

    dropped = [name for name in own if own[name] is None]
    for name in dropped:
        must_exist(name)
    checks = []
    for name in shared | own:
        if name not in dropped:
            checks.append(_step(name, shared.get(name), own.get(name)))
    return tuple(checks)


def _step(name: str, shared: Fields | None, own: Fields | None) -> Step:
    """Make a step from its top-level definition and the row's. Where both set a key, the row's wins."""
    definitions = [fields for fields in (shared, own) if fields is not None]
    settings: dict[str, Any] = {}
    for fields in definitions:
        commands = [key for key in COMMAND_KEYS if key in fields]
        if len(commands) > 1:
            fields.at(commands[1]).refuse(f"`{name}` has both `{commands[0]}` and `{commands[1]}`; keep one")
        for key, value in fields.items():
            if key in COMMAND_KEYS:
                settings["run"] = value
                settings["kind"] = key
            else:
                settings[key.replace("-", "_")] = value

    last = definitions[-1]
    if "run" not in settings:
        last.place.refuse(f"`{name}` has no command; add `run: ...`")
    for key in _BENCH_KEYS:
        if key in settings and settings["kind"] != "bench":
            last.at(key).refuse(f"`{key}` is for timings; write `bench` instead of `run` in `{name}`")
    return Step(name=name, **settings)
