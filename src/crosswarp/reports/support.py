"""What `crosswarp support` prints, as text and as JSON."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from crosswarp.backends import Arch, Backend
from crosswarp.matrix.model import Support
from crosswarp.rules.support import AllowedSupport, Obstacle, Releases, ToolkitSupport
from crosswarp.versions import ANY, Range, Version, releases_text
from crosswarp.words import one_line, some

Value = TypeVar("Value")

_MOST_ARCHS = 12
_LONGEST_SOURCE = 100


def support_text(allowed: AllowedSupport, promised: Support) -> str:
    """Write what is allowed, the line behind each bound, and where the matrix promises more."""
    lines = []
    for backend, toolkit in allowed.toolkits.items():
        lines += _release_lines(backend.label, toolkit.releases, promised.toolkit(backend) or ANY)
        lines += _arch_lines(backend, toolkit, promised)
    if allowed.torch:
        lines += _release_lines("torch", allowed.torch, promised.torch)
    if allowed.unreadable:
        lines.append(f"Not checked: {one_line(some(allowed.unreadable, 3))}. `crosswarp lint` says why.")
    lines.append("This goes by names, instructions, archs and #error lines. `crosswarp run --sweep` builds to be sure.")
    return "\n".join(lines)


def _release_lines(label: str, releases: Releases, promised: Range) -> list[str]:
    if releases.allowed:
        lines = [releases_text(label, releases.allowed, releases.known)]
    else:
        lines = [f"{label}: no release"]
    if releases.known[0] in releases.allowed:
        lines[0] += " (older releases are not known)"

    def describe(chosen: Sequence[Version]) -> str:
        text = releases_text(label, chosen, releases.known)
        if promised != ANY and any(release in promised for release in chosen):
            return f"{text}, although `support` says {promised}"
        return text

    return lines + _obstacle_lines(releases.ruled_out, describe)


def _arch_lines(backend: Backend, toolkit: ToolkitSupport, promised: Support) -> list[str]:
    if not toolkit.releases.allowed:
        return []
    lines = [f"{backend.label} archs: {_allowed_archs(toolkit)}"]
    names_archs = any(archs.first.backend is backend for archs in promised.archs)

    def describe_archs(archs: Sequence[Arch]) -> str:
        text = _arch_list(archs)
        overpromised = [arch for arch in archs if promised.has_arch(arch)]
        if names_archs and overpromised:
            return f"{text}, although `support` has {_arch_list(overpromised)}"
        return text

    def describe_pairs(pairs: Sequence[tuple[Version, Arch]]) -> str:
        releases = releases_text(backend.label, {release for release, _ in pairs}, toolkit.releases.known)
        return f"{releases} with {_arch_list([arch for _, arch in pairs])}"

    lines += _obstacle_lines(toolkit.archs_ruled_out, describe_archs)
    return lines + _obstacle_lines(toolkit.pairs_ruled_out, describe_pairs)


def _allowed_archs(toolkit: ToolkitSupport) -> str:
    if not toolkit.archs_ruled_out:
        return "all"
    if not toolkit.archs:
        return "none"
    if all(arch.number < toolkit.archs[0].number for arch in toolkit.archs_ruled_out):
        return f"{toolkit.archs[0]} and later"
    return ", ".join(map(str, toolkit.archs))


def _arch_list(archs: Sequence[Arch]) -> str:
    ordered = sorted(set(archs), key=Arch.sort_key)
    return some([str(arch) for arch in ordered], _MOST_ARCHS)


def _by_obstacle(ruled_out: Mapping[Value, Obstacle]) -> list[tuple[Obstacle, list[Value]]]:
    grouped: dict[int, tuple[Obstacle, list[Value]]] = {}
    for value, obstacle in ruled_out.items():
        grouped.setdefault(id(obstacle), (obstacle, []))[1].append(value)
    return list(grouped.values())


def _obstacle_lines(ruled_out: Mapping[Value, Obstacle], describe: Callable[[Sequence[Value]], str]) -> list[str]:
    lines = []
    for obstacle, values in _by_obstacle(ruled_out):
        source = obstacle.source.partition("\n")[0][:_LONGEST_SOURCE]
        lines.append(f"  not {describe(values)}")
        lines.append(f"    {one_line(obstacle.path)}:{obstacle.line}: {one_line(source)}")
    return lines


def support_fields(allowed: AllowedSupport) -> dict[str, object]:
    """Give the fields of the JSON output."""
    fields: dict[str, object] = {}
    for backend, toolkit in allowed.toolkits.items():
        fields[backend.name] = {
            "releases": _axis(toolkit.releases.allowed, toolkit.releases.ruled_out),
            "archs": _axis(toolkit.archs, toolkit.archs_ruled_out),
            "pairs_ruled_out": _bounds(toolkit.pairs_ruled_out, lambda pair: [str(part) for part in pair]),
        }
    if allowed.torch:
        fields["torch"] = {"releases": _axis(allowed.torch.allowed, allowed.torch.ruled_out)}
    return fields | {"unreadable": allowed.unreadable}


def _axis(allowed: Sequence[Value], ruled_out: Mapping[Value, Obstacle]) -> dict[str, object]:
    return {"allowed": [str(value) for value in allowed], "ruled_out": _bounds(ruled_out, str)}


def _bounds(ruled_out: Mapping[Value, Obstacle], encode: Callable[[Value], object]) -> list[dict[str, object]]:
    bounds: list[dict[str, object]] = []
    for obstacle, values in _by_obstacle(ruled_out):
        encoded = [encode(value) for value in values]
        bounds.append({"values": encoded, "path": obstacle.path, "line": obstacle.line, "source": obstacle.source})
    return bounds
