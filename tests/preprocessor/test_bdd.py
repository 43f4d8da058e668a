"""Decision diagrams, against the example in their module's docstring."""

from crosswarp.preprocessor import ALWAYS, NEVER, Bdd, may, must


def test_an_unknown_widens_may_but_not_must():
    either = 0b1100 | Bdd().unknown("MY_FLAG")
    assert may(either) & 0b1111 == 0b1111
    assert must(either) == 0b1100


def test_equivalent_conditions_are_equal():
    bdd = Bdd()
    a = bdd.unknown("A")
    b = bdd.unknown("B")
    assert ~(a & b) == ~b | ~a
    assert a & b != a | b
    assert a | ~a == ALWAYS
    assert a & ~bdd.unknown("A") == NEVER
