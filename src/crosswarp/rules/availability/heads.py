"""Reads the *head* of a block: the text before its opening brace, such as `template <class T> void add(T x)`."""

import re

from crosswarp.preprocessor import Code

_LONGEST_HEAD = 2000
# `template <>` is a specialisation, which is compiled like any function.
_TEMPLATE = re.compile(r"\btemplate\s*<(?!\s*>)")


def head_of(code: Code, opening: int) -> str:
    """Give the text before a brace, back to the last statement, without directives."""
    head = re.split("[;{}]", code.text[max(opening - _LONGEST_HEAD, 0) : opening])[-1]
    return re.sub(r"#.*", "", head)


def is_in_template(code: Code, offset: int) -> bool:
    """Look at every block around an offset, since a namespace that follows a macro may be taken for the function."""
    opening = code.block_at(offset).start
    while opening:
        if _TEMPLATE.search(head_of(code, opening)):
            return True
        opening = code.block_at(opening - 1).start
    return False
