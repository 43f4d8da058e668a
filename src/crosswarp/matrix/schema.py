"""Every key of matrix.yaml. Validation, the JSON Schema and the reference tables all come from here."""

from crosswarp.backends import Arch
from crosswarp.backends.archs import ArchRange, split_archs
from crosswarp.matrix import globs, values
from crosswarp.matrix.shapes import ListOf, MapOf, MapOrList, OrOff, Record, Scalar, Schema, Shape, parse_flag
from crosswarp.versions import Range, Version

_TEXTS = ListOf(Scalar())
_FLAG = Scalar(parse_flag, "boolean")
_RANGE = Scalar(Range.parse, "number", "boolean")
_PATHS = ListOf(Scalar(values.relative_path))
_INPUTS = ListOf(Scalar(globs.input_pattern))
_GLOBS = ListOf(Scalar(globs.glob))
_NAMES = ListOf(Scalar(values.name))
_ARCHS = ListOf(Scalar(Arch.parse, "number"), split_archs)
_RELEASES = ListOf(Scalar(Version.parse_release, "number"))
_REQUIREMENTS = ListOf(Scalar(values.requirement))
_DEFINES = ListOf(Scalar(values.define))
_ENV = MapOf(Scalar(str, "number", "boolean"), values.identifier)

SUPPORT = Record(
    {
        "cuda": (OrOff(_RANGE), 'CUDA versions, like ">=11.8". Left out: not supported.'),
        "rocm": (OrOff(_RANGE), 'ROCm versions, like ">=6.1,<7". Left out: not supported.'),
        "cpu": (_FLAG, "Whether there is a build with no GPU toolkit."),
        "archs": (ListOf(Scalar(ArchRange.parse, "number"), split_archs), "GPU archs; `sm_75+` is that and all later."),
        "torch": (_RANGE, "torch versions."),
        "macros": (MapOf(_RANGE, values.identifier), "A range for any other version macro."),
    }
)

REQUIRES = Record(
    {
        "system": (ListOf(Scalar(values.system_package)), "apt packages; installed in containers only."),
        "cuda": (
            ListOf(Scalar(values.conda_package)),
            "conda-forge packages, like `libcufft-dev`, to add to the CUDA 12 and later that crosswarp installs.",
        ),
        "build": (_REQUIREMENTS, "Python packages for the build."),
        "checks": (_REQUIREMENTS, "Python packages for every check, the wheel's own dependencies among them."),
    }
)

_STEP: dict[str, tuple[Shape, str]] = {
    "run": (Scalar(values.command), "The command, run by bash with `-e -o pipefail`."),
    "inputs": (_INPUTS, "Files, folders and globs: all that the step sees, and all that can invalidate it."),
    "requires": (_REQUIREMENTS, "More Python packages, for this step alone."),
    "timeout": (Scalar(values.seconds, "number"), "Like `90s`, `20m` or `2h`. Default: `1h`."),
    "memory": (Scalar(values.size), "Like `8G`. Default: the machine's."),
    "network": (_FLAG, "Whether the step's container has a network. Default: no."),
    "git": (_FLAG, "Whether the step gets HEAD's history and tags, to take a version from. Default: no."),
    "pass-env": (ListOf(Scalar(values.identifier)), "Variables of the caller that the step gets too."),
}
BUILD_STEP = Record({**_STEP, "compiler-cache": (_FLAG, "Whether object files are reused. Default: yes.")}, short="run")
CHECK = Record(
    {
        **_STEP,
        "bench": (Scalar(values.command), "Instead of `run`: a command that writes `$CROSSWARP_BENCH_JSON`."),
        "gpu": (_FLAG, "The check needs the variant's GPU. On `cpu` it runs on the CPU."),
        "baseline": (
            Scalar(),
            "What a `bench` check compares with on the main branch. Default: the newest release. "
            "`none` records timings only.",
        ),
        "threshold": (
            Scalar(values.percentage),
            "The smallest slowdown that a `bench` check must not miss. Default: `3%`.",
        ),
        "budget": (
            Scalar(values.seconds, "number"),
            "How long a `bench` check may sample for a verdict. Default: `10m`.",
        ),
    },
    short="run",
)

_LIBRARIES = (
    MapOf(_ARCHS, globs.glob),
    "Libraries, by glob, that are meant for only the archs listed; `[]` for no device code.",
)

ROW = Record(
    {
        "cpu": (_FLAG, "Build with no GPU toolkit."),
        "cuda": (_RELEASES, "One CUDA version, or several."),
        "rocm": (_RELEASES, "One ROCm version, or several."),
        "archs": (_ARCHS, "Archs to compile for. Default: `sm_80` or `gfx90a`, or else the oldest supported."),
        "torch": (ListOf(Scalar(Version.parse, "number")), "torch versions, each installed for the row's toolkit."),
        "gcc": (ListOf(Scalar(values.gcc, "number")), "Major versions of the host compiler."),
        "python": (
            ListOf(Scalar(values.python, "number")),
            "Python versions, or `system` for the image's. Default: 3.12.",
        ),
        "name": (Scalar(values.name), "Replaces the name made from the row's versions."),
        "image": (Scalar(values.image), "An image that holds the toolkit, instead of crosswarp's own."),
        "env": (_ENV, "Added to the top-level `env`."),
        "requires": (REQUIRES, "Added to the top-level `requires`."),
        "build": (BUILD_STEP, "Replaces the keys of the top-level `build` that it sets."),
        "checks": (
            MapOrList(MapOf(OrOff(CHECK), values.check_name), _NAMES),
            "A list keeps only those checks. A mapping adds or changes checks, and `false` drops one.",
        ),
        "libraries": _LIBRARIES,
        "tiers": (_NAMES, "Default: `[pr, nightly]`."),
        "runs-on": (_TEXTS, "Labels of the runner that builds it."),
        "gpu-runs-on": (_TEXTS, "Labels of a runner with its GPU. This makes its GPU checks required."),
        "canary": (_FLAG, "Its failures are reported, and never block."),
    }
)

MATRIX = Record(
    {
        "sources": (_PATHS, "What is scanned for guards. Default: the whole project."),
        "exclude": (ListOf(Scalar(globs.ignore_pattern)), "gitignore patterns that the scan leaves out."),
        "hipify": (Scalar(values.hipify, "boolean"), "`torch` or `false`. Left out: both are assumed possible."),
        "defines": (
            Record({backend: (_DEFINES, f"Defined on {backend} alone.") for backend in ("cuda", "rocm", "cpu")}),
            "Macros that are always defined on a backend, and never on the others.",
        ),
        "support": (SUPPORT, "What users may build with. Left out: anything."),
        "downstream": (MapOf(SUPPORT), "Named builds that CI never sees, with the keys of `support`."),
        "requires": (REQUIRES, "Packages, installed into cached layers."),
        "env": (_ENV, "Variables for every step, taken literally."),
        "build": (BUILD_STEP, "The step that leaves wheels or libraries in `$CROSSWARP_OUT`."),
        "checks": (MapOf(CHECK, values.check_name), "Named steps that run with the build's wheels installed."),
        "libraries": _LIBRARIES,
        "variants": (ListOf(ROW), "Rows. Each list of versions in a row multiplies out."),
        "release-tags": (_GLOBS, "Globs of the tags that mark a release. Default: `v[0-9]*` and `[0-9]*.[0-9]*`."),
    }
)


def json_schema() -> Schema:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "matrix.yaml", **MATRIX.schema()}
