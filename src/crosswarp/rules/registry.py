"""Every rule of `guards` and `lint`.

To add one, write its check, give it a line here, and write its page in docs/rules/. `lint` runs the rules whose kind is
HAZARD, and `guards` runs the others. Findings on one line are shown in the order of this list.
"""

from crosswarp.findings import Kind
from crosswarp.rules import dead_conditions
from crosswarp.rules.hazards import ballots, fast_math, hipify, masks, removed, shuffles, warp_size
from crosswarp.rules.mistakes import (
    archs,
    hipify_flips,
    impossible_versions,
    includes,
    misspellings,
    split_versions,
    string_versions,
)
from crosswarp.rules.model import HAZARD, Rule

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
# guards/review.py registers the three verdicts on `#if` chains. They come from working out the edits of `--fix`,
# which is the job of a higher layer.

register(Rule("short-shuffle", HAZARD, shuffles.check))
register(Rule("narrow-mask", HAZARD, masks.check))
register(Rule("narrow-ballot", HAZARD, ballots.check))
register(Rule("split-warp-size", HAZARD, warp_size.check))
register(Rule("removed-macro", HAZARD, removed.check))
UNTRANSLATED_NAME = register(Rule("untranslated-name", HAZARD, hipify.check))
register(Rule("uneven-fast-math", HAZARD, fast_math.check))

UNREADABLE = register(Rule("unreadable", Kind.UNREADABLE, check=None))
