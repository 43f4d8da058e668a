"""Lists the assumptions behind the verdicts on guards, each with the setting that would make it unnecessary.

A verdict is only as good as what the matrix says about the build. If `support` is unset, for example, we assume that
any toolkit may be used. The user then sees few dead guards, and should be told why.
"""

from crosswarp.matrix.model import Hipify, Support
from crosswarp.preprocessor import TORCH_HIP_VERSION, USE_ROCM, Project
from crosswarp.records.builds import RecordedBuilds
from crosswarp.words import some


def assumptions(project: Project) -> list[str]:
    """List the assumptions that apply to this project, as sentences."""
    notes = []
    if project.matrix.support == Support():  # `support` is not set
        notes.append("Any toolkit may be used, so little is dead; set `support`, or pass --support 'cuda>=12.0'.")
    for backend, configurations in project.space.backends.items():
        if backend.uses_hipify and configurations & project.space.required:
            notes += _about_hipify(project)
    return notes + _about_records(project)


def _about_records(project: Project) -> list[str]:
    """Suggest the `defines` that the recorded builds agree on. An edit can't rely on them until the user confirms."""
    notes = []
    for backend, defines in project.cached(RecordedBuilds).agreed_defines.items():
        unlisted = [define for define in defines if define.partition("=")[0] not in project.macros.listed]
        if unlisted:
            setting = f"defines: {{{backend}: [{', '.join(unlisted)}]}}"
            notes.append(
                f"Any build may set {some(unlisted, 3)}, though of those recorded only {backend.label}'s do, "
                f"for every file; if that always holds, say `{setting}`."
            )
    return notes


def _about_hipify(project: Project) -> list[str]:
    """List the assumptions about hipify, and about the macros that only a ROCm build's flags define."""
    hipify = project.matrix.hipify
    in_defines = project.macros.listed  # the names in the matrix's `defines`
    directives = project.index.all_lines  # the text of every directive in the project
    notes = []
    # hipify renames CUDA_VERSION to a macro that ROCm builds define, which changes the answer of a test of it.
    if hipify is Hipify.UNKNOWN and b"CUDA_VERSION" in directives:
        notes.append("ROCm builds may or may not pass through torch's hipify; set `hipify`, or pass --hipify.")

    # If hipify may run, USE_ROCM matters even to a project that never tests it, because a fix may add such a test.
    use_rocm_matters = hipify is not Hipify.NO or USE_ROCM.encode() in directives
    if use_rocm_matters and USE_ROCM not in in_defines:
        where = _where_use_rocm_is_defined(hipify)
        notes.append(f"{USE_ROCM} is defined {where}, and never on another backend; `defines` can say otherwise.")

    # No ROCm compiler defines these two by itself, so a guard that tests them may have to stay.
    for name in ("ROCM_VERSION", TORCH_HIP_VERSION):
        if name not in in_defines and name.encode() in directives:
            notes.append(
                f"{name} may be undefined on ROCm; if your build always defines it, pass --define rocm={name}."
            )
    return notes


def _where_use_rocm_is_defined(hipify: Hipify) -> str:
    if hipify is Hipify.TORCH:
        return "on ROCm"
    if hipify is Hipify.NO:
        return f"wherever {TORCH_HIP_VERSION} is"
    return f"wherever torch's hipify ran, wherever {TORCH_HIP_VERSION} is"
