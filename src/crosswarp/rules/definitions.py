"""Tells whether anything in the project could define a macro.

Rules ask this before they report a macro as undefined, because a build script may pass `-DNAME` to the compiler.
"""

import re
from functools import lru_cache

from crosswarp.preprocessor import Project
from crosswarp.sources import files


@lru_cache(maxsize=256)
def may_be_defined(project: Project, name: str) -> bool:
    """Tell whether a macro has a `#define`, or is named in a script, which may pass it to the compiler."""
    if project.index.is_defined(name):
        return True
    # The name as a word of its own, or straight after `-D`.
    mention_pattern = re.compile(rb"(?:\b|(?<=-D))" + name.encode() + rb"\b")
    for path in project.paths:
        if files.is_script(path) and mention_pattern.search(project.read_or_skip(path)):
            return True
    return False
