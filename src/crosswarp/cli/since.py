"""`guards --since`: which builds compile different code after an edit."""

from collections.abc import Iterator

import click
import msgspec

from crosswarp.errors import BadInput
from crosswarp.git.calls import GitError, git, git_paths, resolve
from crosswarp.git.changes import changes_since
from crosswarp.guards.changes import TokenChange, compare
from crosswarp.preprocessor.project import Project, bounded
from crosswarp.preprocessor.source import Source
from crosswarp.sources import files
from crosswarp.words import one_line, shown


class Changed(msgspec.Struct, frozen=True):
    path: str
    line: int
    """The first of a run of lines."""
    variants: tuple[str, ...]
    """The matrix's variants, the supported toolkits that none of them is named after, and downstream builds."""


def changed_since(project: Project, revision: str, output_format: str) -> list[Changed]:
    if project.git_refusal:
        raise GitError(f"--since needs git, which refuses this checkout: {project.git_refusal}")
    space = project.space
    builds = space.variants | space.downstream
    # A variant covers only its own archs and torch, and its name is its toolkit's where it has no other.
    for name, mask in space.supported_toolkits.items():
        builds[name] = builds.get(name, 0) | mask
    found: list[Changed] = []
    for path, changes in _changes(project, resolve(project.root, revision)):
        previous = None
        for line, configurations in changes:
            names = tuple(name for name, mask in builds.items() if mask & configurations)
            if previous is None or names != found[-1].variants or line > previous + 3:
                found.append(Changed(shown(path), line, names))
            previous = line
    if output_format != "json":
        to_stderr = output_format != "text"
        for change in found:
            who = "every build" if len(change.variants) == len(builds) else ", ".join(change.variants)
            click.echo(one_line(f"{change.path}:{change.line}: now compiles differently for {who}"), err=to_stderr)
        if not found:
            click.echo(f"No supported or downstream build compiles different code than at {revision}.", err=to_stderr)
    return found


def _changes(project: Project, commit: str) -> Iterator[tuple[str, list[TokenChange]]]:
    root = project.root
    edited = [change.path for change in changes_since(root, commit) if change.path.endswith(files.C_FAMILY)]
    existed = set(git_paths(root, "ls-tree", "-r", "-z", "--name-only", commit))
    for path in sorted(set(files.select(project.matrix, edited, project.names))):
        try:
            with bounded():
                old = files.as_text(git(root, "cat-file", "blob", f"{commit}:./{path}")) if path in existed else b""
                yield path, compare(project, path, Source(old), Source(project.read(path)))
        except BadInput:
            yield path, [TokenChange(1, project.space.required)]
