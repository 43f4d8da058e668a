"""Lists the supported targets that lack an instruction, and tells an arch's suffixes apart.

The preprocessor has one configuration for sm_120, sm_120a and sm_120f together, so the macros that differ between them
are unknown to it. Here each suffix gets a view of the project in which nvcc's macros are as that suffix sets them.

`support.archs` may name a suffix, as in `[sm_90a]`, and then only that target counts. A plain `sm_90`, or a range,
stands for the chip with any suffix. But such a chip is well served if one of its suffixes takes the instruction, so a
target that the matrix doesn't name itself is then only a doubt.
"""

import re
from typing import NamedTuple

from crosswarp.backends import CUDA, Arch
from crosswarp.catalog.instructions import ANY_RELEASE, Acceptance, ReleaseAndArch
from crosswarp.preprocessor import Project, union
from crosswarp.rules.availability.assumed import usual_view
from crosswarp.rules.availability.emission import Emission
from crosswarp.rules.availability.lines import CompiledLines, compiled_lines
from crosswarp.rules.model import Target
from crosswarp.versions import Version

FIRST_WITH_FAMILIES = Version((12, 9))
"""The first CUDA with the `f` suffix, and with the two `_SPECIFIC__` macros."""
_SUFFIX_MACRO = re.compile(rb"__CUDA_ARCH_(?:FEAT_SM\d+_ALL|(?:FAMILY_)?SPECIFIC__)")


class LackingGroup(NamedTuple):
    """Supported targets that lack something, and that can be judged together."""

    emission: Emission
    masks: dict[Target, int]
    doubt: str | None


class InstructionTargets:
    """Get it with `Project.cached`."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._lines = project.cached(compiled_lines)
        self._emissions: dict[str | None, Emission] = {}
        self._groups: dict[Acceptance, list[LackingGroup]] = {}
        self._targets: dict[ReleaseAndArch, Target | None] = {}

        matrix = project.matrix
        self._builds = (matrix.support, *matrix.downstream.values())
        self.named = {arch.processor for variant in matrix.variants for arch in variant.archs}
        """The archs that the matrix names one by one."""
        for build in self._builds:
            self.named.update(archs.first.processor for archs in build.archs if not archs.and_later)

    def supported(self, pair: ReleaseAndArch) -> Target | None:
        """Turn a release and an arch of the facts into a target, if it is supported."""
        if pair not in self._targets:
            release, name = pair
            arch = Arch(name)
            target = Target(arch.backend, None if release == ANY_RELEASE else Version.parse(release), arch)
            is_supported = self._lines.mask(target) and self._allows_suffix(arch)
            self._targets[pair] = target if is_supported else None
        return self._targets[pair]

    def _allows_suffix(self, arch: Arch) -> bool:
        if arch.name in self.named or arch.backend is not CUDA:
            return True
        for build in self._builds:
            ranges = [archs for archs in build.archs if archs.first.backend is CUDA]
            if build.toolkit(CUDA) and not ranges:
                return True
            for archs in ranges:
                # `sm_90a+` starts at sm_90a, and has every target of the later chips.
                is_other_suffix = archs.first.suffix and archs.first.chip == arch.chip and archs.first.name != arch.name
                if arch in archs and not is_other_suffix:
                    return True
        return False

    def lacking(self, acceptance: Acceptance) -> list[LackingGroup]:
        """Group the supported targets that lack something by their suffix and their doubt."""
        if acceptance not in self._groups:
            served = {(release, Arch(name).chip) for release, name in acceptance.taking}
            grouped: dict[tuple[str, str | None], dict[Target, int]] = {}
            for release, name in acceptance.lacking:
                target = self.supported((release, name))
                if not target:
                    continue
                arch = Arch(name)
                doubt = None
                if (release, arch.chip) in served and name not in self.named:
                    doubt = "they are built without the suffix that it needs"
                grouped.setdefault((arch.suffix, doubt), {})[target] = self._lines.mask(target)
            groups = []
            for suffix, doubt in sorted(grouped, key=lambda key: (key[0], key[1] or "")):
                groups.append(LackingGroup(self._emission(suffix), grouped[suffix, doubt], doubt))
            self._groups[acceptance] = groups
        return self._groups[acceptance]

    def _emission(self, suffix: str) -> Emission:
        names = {word.decode() for word in _SUFFIX_MACRO.findall(self._project.index.all_lines)}
        key = suffix if names else None  # most projects never ask, and then one view serves all suffixes
        if key not in self._emissions:
            lines = CompiledLines(self._view(suffix, names)) if names else self._lines
            self._emissions[key] = Emission(lines)
        return self._emissions[key]

    def _view(self, suffix: str, names: set[str]) -> Project:
        """Make the view in which these macros are as nvcc sets them for the archs with one suffix."""
        view = usual_view(self._project)
        space = view.space
        chips = {chip.name: mask for chip, mask in space.archs[CUDA].steps.items()}
        toolkits = space.toolkits[CUDA].steps
        with_families = space.device & union(
            mask for span, mask in toolkits.items() if span.first >= FIRST_WITH_FAMILIES
        )
        for name in sorted(names - view.macros.listed):
            if name == "__CUDA_ARCH_FAMILY_SPECIFIC__":
                view.macros.add_define(f"{name}=__CUDA_ARCH__", with_families if suffix else 0)
            elif name == "__CUDA_ARCH_SPECIFIC__":
                view.macros.add_define(f"{name}=__CUDA_ARCH__", with_families if suffix == "a" else 0)
            else:
                chip = "sm_" + re.sub(r"\D", "", name)
                view.macros.add_define(f"{name}=1", chips.get(chip, 0) if suffix == "a" else 0)
        return view
