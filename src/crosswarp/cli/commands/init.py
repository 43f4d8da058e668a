import os
from pathlib import Path

import click

from crosswarp.errors import UsageError
from crosswarp.git.calls import GitError, git_text
from crosswarp.matrix.load import FILE_NAME


@click.command("init")
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--support", multiple=True, metavar="SPEC", help="Instead of a guess: 'cuda>=12.0', 'rocm=none'.")
@click.option("--nox", "--noxfile", "noxfile", is_flag=True, help="Also write a noxfile.")
@click.option("--workflows", is_flag=True, help="Also write GitHub workflows, and the noxfile that they run.")
@click.option("--print", "only_print", is_flag=True, help="Print the matrix, and write nothing.")
def command(folder: Path | None, support: tuple[str, ...], noxfile: bool, workflows: bool, only_print: bool) -> None:
    """Write a first matrix.yaml here, from setup.py, pyproject.toml or CMake and the sources' guards.

    FOLDER holds the build, where there are several. No code of the project is run, and no file is overwritten.

    \b
      crosswarp init
      crosswarp init kernels --support 'cuda>=12.4'
      crosswarp init --workflows
    """
    from crosswarp.init import extras, steps
    from crosswarp.init.draft import draft
    from crosswarp.init.survey import Survey
    from crosswarp.sources.files import relative

    root = Path.cwd().resolve()
    files, notes = {FILE_NAME: ""}, []
    if only_print or not os.path.lexists(FILE_NAME):
        survey = Survey(root, relative(root, folder) if folder else None)
        files[FILE_NAME], rows = draft(survey, support)
        if only_print:
            click.echo(files[FILE_NAME], nl=False)
            return
        if empty := steps.empty_submodules(survey):
            notes.append(f"{empty[0]} is empty; run `git submodule update --init --recursive`.")
        if not steps.build_commands(survey, rocm=False):
            notes.append(f"There is no setup.py, pyproject.toml or CMakeLists.txt; give {FILE_NAME} a `build`.")
        if rows.need_image:
            notes.append("Some branches need a vendor's image; their rows are there as comments.")
        notes.append(f"Check `support` in {FILE_NAME}, then: crosswarp run")
    if noxfile or workflows:
        files["noxfile.py"] = extras.NOXFILE
        if os.path.lexists("noxfile.py"):
            notes.append("In your noxfile, add: import crosswarp.nox; crosswarp.nox.register()")
    if workflows:
        files |= extras.workflows(source := extras.own_source(), _main_branch(root))
        if not source:
            notes.append(
                f"Set the repository's variable {extras.SOURCE_VARIABLE} to what pip should install crosswarp from."
            )
    if not [name for name, text in files.items() if _create(Path(name), text)]:
        raise UsageError(
            "nothing was written, as init overwrites nothing; --print shows the matrix that it would write"
        )
    click.echo("\n".join(["", *notes]))


def _main_branch(root: Path) -> str:
    try:
        if git_text(root, "rev-parse", "--show-prefix"):
            raise UsageError("workflows need matrix.yaml at the top of the repository; run `crosswarp init` there")
        remote = git_text(root, "for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/origin/HEAD")
        return remote or git_text(root, "branch", "--show-current") or "main"
    except GitError:
        return "main"


def _create(path: Path, text: str) -> bool:
    if os.path.lexists(path):
        click.echo(f"kept  {path}")
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    stream = path.open("x", encoding="utf-8")
    try:
        with stream:
            stream.write(text)
    except BaseException:  # half a file would be kept by the next try
        path.unlink()
        raise
    click.echo(f"wrote {path}")
    return True
