"""Multiplies the rows of `variants` out."""

import itertools
from collections.abc import Iterator
from typing import Any

from crosswarp.backends import BACKENDS, CPU, Arch, Backend, facts
from crosswarp.matrix.model import BUILD, Requires, Step, Support, Variant
from crosswarp.matrix.shapes import Fields, did_you_mean
from crosswarp.matrix.validation import problems
from crosswarp.versions import Version

MAX_VARIANTS = 4096


def read_variants(top: Fields, support: Support) -> tuple[Variant, ...]:
    variants: dict[str, Variant] = {}
    for row in top.get("variants", ()):
        for variant in _expand(top, row, support):
            for key, message in problems(variant, support):
                row.at(key).refuse(message)
            if twin := variants.get(variant.name.lower()):
                row.place.refuse(
                    f"line {twin.line} already makes a variant `{twin.name}`; give each its own row and `name`"
                )
            if len(variants) == MAX_VARIANTS:
                row.place.refuse(f"this makes more than {MAX_VARIANTS} variants")
            variants[variant.name.lower()] = variant
    return tuple(variants.values())


def _expand(top: Fields, row: Fields, support: Support) -> Iterator[Variant]:
    backends = [backend for backend in BACKENDS.values() if row.get(backend.name)]
    if len(backends) != 1:
        row.place.refuse("a row needs exactly one of `cpu: true`, `cuda: VERSION` and `rocm: VERSION`")
    [backend] = backends
    if row.get("tiers") == ():
        row.at("tiers").refuse("with no tier this row would never run; name one, like `[nightly]`")
    requires = [source.get("requires", {}) for source in (top, row)]
    shared: dict[str, Any] = {
        **{
            key.replace("-", "_"): row[key]
            for key in ("image", "runs-on", "gpu-runs-on", "canary", "tiers")
            if key in row
        },
        **{key: {**top.get(key, {}), **row.get(key, {})} for key in ("env", "libraries")},
        "requires": Requires(
            **{key: sum((r.get(key, ()) for r in requires), ()) for key in Requires.__struct_fields__}
        ),
        "build": _step(BUILD, top.get(BUILD), row.get(BUILD)) if BUILD in top or BUILD in row else None,
        "checks": _checks(top.get("checks", {}), row),
    }
    versions = [None] if backend is CPU else row[backend.name]
    axes = [row.get(key) or [None] for key in ("torch", "gcc", "python")]
    for version, torch, gcc, python in itertools.product(versions, *axes):
        parts = [f"{label}{value}" for label, value in (("torch", torch), ("gcc", gcc), ("py", python)) if value]
        yield Variant(
            name=row.get("name") or "-".join([f"{backend}{version or ''}", *parts]),
            backend=backend,
            version=version,
            archs=tuple(dict.fromkeys(row.get("archs", ()))) or _default_archs(backend, version, support),
            torch=torch,
            gcc=gcc,
            line=row.place.line,
            python=python,
            **shared,
        )


def _default_archs(backend: Backend, version: Version | None, support: Support) -> tuple[Arch, ...]:
    if version is None:
        return ()
    usual = facts.default_arch(backend)
    possible = [arch for arch in facts.archs(backend, version) if support.has_arch(arch)]
    return (possible[0] if possible and usual not in possible else usual,)


def _checks(shared: dict[str, Fields], row: Fields) -> tuple[Step, ...]:
    own = row.get("checks", {})
    for name in own:
        if name not in shared and (isinstance(own, tuple) or own[name] is None):
            row.at("checks").refuse(f"there is no check `{name}`; {did_you_mean(name, shared)}")
    if isinstance(own, tuple):
        return tuple(_step(name, shared[name], None) for name in shared if name in own)
    return tuple(
        _step(name, shared.get(name), own.get(name)) for name, last in (shared | own).items() if last is not None
    )


def _step(name: str, shared: Fields | None, own: Fields | None) -> Step:
    layers = [layer for layer in (shared, own) if layer is not None]
    settings: dict[str, Any] = {}
    for layer in layers:
        if "run" in layer and "bench" in layer:
            layer.at("bench").refuse(f"`{name}` has both `run` and `bench`; keep one")
        settings |= {key.replace("-", "_"): value for key, value in layer.items()}
        if command := layer.get("run") or layer.get("bench"):
            settings |= {"run": command, "bench": "bench" in layer}
    if "run" not in settings:
        layers[-1].place.refuse(f"`{name}` has no command; add `run: ...`")
    for key in ("baseline", "threshold", "budget"):
        if key in settings and not settings["bench"]:
            layers[-1].at(key).refuse(f"`{key}` is for timings; write `bench` instead of `run` in `{name}`")
    return Step(name=name, **settings)
