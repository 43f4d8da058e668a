"""The rules that find what a supported version lacks: a name, an instruction or an arch.

    lines     which supported builds compile a line, and how sure that is
    gaps      the finding: what is lacking where, the guard that would be right, and the row that would confirm it

The facts come from `crosswarp.catalog`. A release that the facts don't cover is unknown, and is never reported.
"""
