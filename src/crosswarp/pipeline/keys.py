"""The cache key of a step: hashes of all that its outcome depends on, named so that a cache miss can be explained."""

import importlib.util
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec

from crosswarp.storage import digest, file_digest
from crosswarp.words import some

# Enough to notice a change in all but one case of 65,536.
_STORED_DIGITS = 4


class StepKey(msgspec.Struct):
    """Hashes in named groups, such as `{"input": {"src/a.cu": "9f2..."}}`. Only hashes, so no secret is stored."""

    groups: dict[str, dict[str, str]] = {}

    def add(self, group: str, values: Mapping[str, object]) -> None:
        """Make the key depend on these values. `group` is printed before a name: `variable CC changed`."""
        self.add_hashes(group, {name: digest(value) for name, value in values.items()})

    def add_part(self, label: str, value: object) -> None:
        """Make the key depend on one value. A cache miss prints the label: `the build changed`."""
        self.add_part_hash(label, digest(value))

    def add_part_hash(self, label: str, value_hash: str) -> None:
        """Like `add_part`, for a value that is a hash already. The label's first word is used as its group."""
        group, name = label.split(" ", 1)
        self.add_hashes(group, {name: value_hash})

    def add_variables(self, variables: Mapping[str, str]) -> None:
        # As bytes, since a variable's value need not be UTF-8.
        self.add("variable", {name: os.fsencode(value) for name, value in variables.items()})

    def for_storage(self) -> "StepKey":
        """Return a copy with the variables' hashes cut short. A whole hash would let someone guess a weak password."""
        short_hashes = {name: value[:_STORED_DIGITS] for name, value in self.groups.get("variable", {}).items()}
        return StepKey({**self.groups, "variable": short_hashes})

    def add_hashes(self, group: str, hashes: Mapping[str, str]) -> None:
        self.groups.setdefault(group, {}).update(hashes)

    def hash(self) -> str:
        return digest(self.groups)

    def differences(self, earlier: "StepKey") -> list[str]:
        """Describe how this key differs from an earlier one, as in `input src/a.cu changed`."""
        found = []
        for group in sorted(self.groups.keys() | earlier.groups.keys()):
            now = self.groups.get(group, {})
            before = earlier.groups.get(group, {})
            changed = [name for name in now if name in before and now[name] != before[name]]
            added = sorted(now.keys() - before.keys())
            removed = sorted(before.keys() - now.keys())
            for names, how in ((changed, "changed"), (added, "added"), (removed, "removed")):
                if names:
                    found.append(f"{group} {some(names, 5)} {how}")
        return found


@cache
def code_hash(package: str) -> str:
    """Hash the files of one of our own packages, so that a pass is not reused once its rules have changed.

    The package is looked up as an import would be. A missing package raises, so that a rename can't go unnoticed.
    """
    spec = importlib.util.find_spec(package)
    if not spec or not spec.origin:
        raise ModuleNotFoundError(package)
    folder = Path(spec.origin).parent
    files = sorted([*folder.glob("*.py"), *folder.glob("*.toml")])
    return digest([file_digest(path) for path in files])
