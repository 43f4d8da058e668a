"""The file that a rule's check is given."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from crosswarp.preprocessor import Project, Scope
from crosswarp.rules.suppression import AcceptedFindings
from crosswarp.sources import files

Analysed = TypeVar("Analysed")


class CheckOptions(Struct, frozen=True):
    """The choices on the command line that checks depend on."""

    baseline: AcceptedFindings
    torch: Path | None = None
    """The folder of the torch package whose hipify the project uses, if the user named one."""


class CheckedFile:
    """One file of the project, in any language.

    Nothing is read or analysed until a rule asks for it, and then only once for all rules.
    Asking raises BadInput if the file can't be read. A check lets that pass, and the file is reported as `unreadable`.
    """

    def __init__(self, project: Project, path: str, options: CheckOptions) -> None:
        self.project = project
        self.path = path
        self.options = options
        self.is_c_family = path.endswith(files.C_FAMILY)
        self._data: bytes | None = None
        self._results: dict[object, Any] = {}

    @property
    def data(self) -> bytes:
        """The file's content."""
        if self._data is None:
            self._data = self.project.read(self.path)
        return self._data

    @property
    def scope(self) -> Scope:
        """The file as the preprocessor sees it. Only a C-family file has one."""
        return self.project.scope(self.path)

    @property
    def is_alias(self) -> bool:
        """Whether this is a link to another file. That file is judged under its own name, if it is the project's."""
        location = self.project.root / self.path
        return location.is_symlink() and location.exists()

    def code_mentions(self, *words: bytes) -> bool:
        """Tell whether this is a C-family file that holds any of these words.

        This is far cheaper than lexing the file, so a check asks it first.
        """
        if not self.is_c_family:
            return False
        data = self.data
        for word in words:
            if word in data:
                return True
        return False

    def once(self, analysis: Callable[["CheckedFile"], Analysed]) -> Analysed:
        """Run an analysis of this file on first use, and share its result among the rules."""
        if analysis not in self._results:
            self._results[analysis] = analysis(self)
        result: Analysed = self._results[analysis]
        return result
