"""The registry of the rules of `guards` and `lint`.

To add a rule, write its check, register it, and write its page in docs/rules/. `lint` runs the rules whose kind is
`hazard`, and `guards` runs the others. Findings on one line are shown in the order in which their rules are registered.

Most rules are registered below. Two groups are registered where they are run:
- the hazards in lint.py, so that `guards` doesn't compile their regexes at start-up;
- the three rules that judge `#if` chains in guards/review.py, because they are a by-product of computing `--fix` edits.
"""

from crosswarp.findings import Kind
from crosswarp.rules import dead_conditions, uncompiled
from crosswarp.rules.mistakes import (
    archs,
    hipify_flips,
    impossible_versions,
    includes,
    misspellings,
    split_versions,
    string_versions,
)
from crosswarp.rules.model import Rule

RULES: dict[str, Rule] = {}
"""The rules, by id."""


def register(rule: Rule) -> Rule:
    """Add a rule to the registry, and return it."""
    if rule.id in RULES:
        raise ValueError(f"there is already a rule named {rule.id}")
    RULES[rule.id] = rule
    return rule


def rules_of_kind(*kinds: str) -> list[Rule]:
    """List the rules that have any of these kinds."""
    return [rule for rule in RULES.values() if rule.kind in kinds]


register(Rule("impossible-version", Kind.WRONG, impossible_versions.check))
register(Rule("missing-include", Kind.WRONG, includes.check_missing))
register(Rule("late-include", Kind.WRONG, includes.check_late))
register(Rule("string-version", Kind.WRONG, string_versions.check))
register(Rule("split-version", Kind.WRONG, split_versions.check))
register(Rule("misspelled-macro", Kind.WRONG, misspellings.check))
register(Rule("arch-in-host-code", Kind.WRONG, archs.check_host_code))
register(Rule("arch-without-family", Kind.WRONG, archs.check_family))
register(Rule("flipped-by-hipify", Kind.WRONG, hipify_flips.check))

register(Rule("kept-condition", Kind.KEPT, dead_conditions.check_kept))
register(Rule("dead-condition", Kind.DEAD, dead_conditions.check_dead))
register(Rule("uncompiled-source", Kind.UNTESTED, uncompiled.check))

UNREADABLE = register(Rule("unreadable", Kind.UNREADABLE, check=None))
