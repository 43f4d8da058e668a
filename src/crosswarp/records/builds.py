"""Answers questions about a project's files from the records that hold for it."""

from collections import defaultdict
from functools import cached_property

from crosswarp.backends import Backend
from crosswarp.matrix.model import Variant
from crosswarp.preprocessor import Project
from crosswarp.records.holding import StoredRecords
from crosswarp.records.model import BuildRecord, Compile
from crosswarp.records.views import RecordedView, pass_mask, recorded_views
from crosswarp.sources.inputs import is_input


class RecordedBuild:
    """One variant's record, looked up by file."""

    def __init__(self, project: Project, variant: Variant, record: BuildRecord) -> None:
        self.variant = variant
        self.record = record
        self.read = frozenset(record.read)
        self._project = project
        self._views: dict[str, list[RecordedView] | None] = {}
        self._opening: dict[str, list[Compile]] = defaultdict(list)
        self._copying: dict[str, list[Compile]] = defaultdict(list)
        for compiled in record.compiles:
            for path in compiled.opened:
                self._opening[path].append(compiled)
            for path in compiled.originals:
                self._copying[path].append(compiled)

    def compiles_of(self, path: str) -> list[Compile]:
        """List the compiles that read a file, or a copy of it."""
        return self._opening.get(path, []) + self._copying.get(path, [])

    def mask_of(self, path: str) -> int:
        """Give the configurations whose passes read a file, or a copy of it."""
        mask = 0
        for compiled in self.compiles_of(path):
            for one_pass in compiled.passes:
                mask |= pass_mask(self._project, self.variant, compiled, one_pass)
        return mask

    def views(self, path: str) -> list[RecordedView] | None:
        """Model the passes that read a file. None if that can't be done, as for a copy, which may differ from it."""
        if path in self._copying:
            return None
        if path not in self._opening:
            return []
        if path not in self._views:
            self._views[path] = recorded_views(self._project, self.variant, self._opening[path])
        return self._views[path]

    def knows(self, path: str) -> bool:
        """Tell whether the record shows all that compiles a file: it is not new, nor compiled in some unseen form."""
        return bool(self.compiles_of(path)) or self.leaves_out(path)

    def leaves_out(self, path: str) -> bool:
        """Tell whether the build surely has no use for a file as code, now or at run time."""
        if self.compiles_of(path) or path in self._shipped:
            return False
        if path in self.read:
            return not self._makes_sources  # as when it joins several files into one
        assert self.variant.build
        is_new = path not in self.record.inputs and is_input(path, self.variant.build.inputs)
        return not is_new

    @cached_property
    def _shipped(self) -> frozenset[str]:
        return frozenset(self.record.shipped)

    @cached_property
    def _makes_sources(self) -> bool:
        """Whether it compiles text of its own making that is no copy, and so may hold any file that it read."""
        for compiled in self.record.compiles:
            if compiled.source == "-" or not all(file.originals for file in compiled.generated):
                return True
        return False


class RecordedBuilds:
    """The builds of a project that have a record which holds. Get it with `Project.cached`."""

    def __init__(self, project: Project) -> None:
        self.by_variant: dict[str, RecordedBuild] = {}
        self._stored = StoredRecords(project.root)
        for variant in project.matrix.variants:
            record = self._stored.holding(variant)
            if record:
                self.by_variant[variant.name] = RecordedBuild(project, variant, record)

    def of_backend(self, backend: Backend) -> list[RecordedBuild]:
        return [build for build in self.by_variant.values() if build.variant.backend is backend]

    def has_compiled_as_it_is(self, build: RecordedBuild, path: str) -> bool:
        """Tell whether a build, which passed, compiled today's text of a file and of all that went with it."""
        paths: set[str] = set()
        for compiled in build.compiles_of(path):
            paths.update(compiled.opened, compiled.originals)
        return bool(paths) and all(self._stored.is_unchanged(build.record, each) for each in paths)

    def backend_leaves_out(self, backend: Backend, path: str) -> bool:
        """Tell whether a backend has recorded builds, and all of them leave a file out."""
        builds = self.of_backend(backend)
        return bool(builds) and all(build.leaves_out(path) for build in builds)

    def give_macro(self, path: str, name: str) -> bool:
        """Tell whether some compile of a file gets a macro in a way that the file doesn't show, such as by a flag."""
        for build in self.by_variant.values():
            for compiled in build.compiles_of(path):
                if any(name in one_pass.macros for one_pass in compiled.passes):
                    return True
                # nvcc forces a header of its own on every file, but not through the build's command.
                forces_header = any(word.startswith(("-include", "--pre-include")) for word in compiled.arguments)
                if forces_header and name not in compiled.untouched:
                    return True
        return False

    @cached_property
    def agreed_defines(self) -> dict[Backend, tuple[str, ...]]:
        """For each backend, the tested macros that all its compiles get as a flag, and that no other compile has.

        Each is written as in matrix.yaml's `defines`. The compilers' own macros are left out.
        """
        compiles: dict[Backend, list[Compile]] = defaultdict(list)
        for build in self.by_variant.values():
            own = [compiled for compiled in build.record.compiles if compiled.opened or compiled.originals]
            compiles[build.variant.backend] += own

        agreed = {}
        for backend, its_compiles in compiles.items():
            others = [compiled for other in compiles if other is not backend for compiled in compiles[other]]
            defines = _flags_of_all(its_compiles)
            for compiled in others:
                for one_pass in compiled.passes:
                    defines = {name: text for name, text in defines.items() if name not in one_pass.macros}
            if defines and others:
                agreed[backend] = tuple(sorted(defines.values()))
        return agreed


def _flags_of_all(compiles: list[Compile]) -> dict[str, str]:
    """Map each tested macro that every pass gets to `NAME`, or to `NAME=VALUE` if all give it one value besides 1."""
    passes = [one_pass for compiled in compiles for one_pass in compiled.passes]
    tested = {name for compiled in compiles for name in compiled.untouched}
    defines = {}
    for name in tested:
        if name.startswith("_") or not all(name in one_pass.macros for one_pass in passes):
            continue
        values = {one_pass.macros[name] for one_pass in passes}
        defines[name] = name
        if len(values) == 1 and values.isdisjoint({None, "1", ""}):
            defines[name] = f"{name}={values.pop()}"
    return defines
