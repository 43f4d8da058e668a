"""Decision diagrams, against the example in their module's docstring."""

from crosswarp.preprocessor.bdd import ALWAYS, NEVER, Logic, may, must


def test_an_unknown_widens_may_but_not_must():
    either = 0b1100 | Logic().unknown("MY_FLAG")
    assert may(either) & 0b1111 == 0b1111
    assert must(either) == 0b1100


def test_equivalent_conditions_are_equal():
    logic = Logic()
    a = logic.unknown("A")
    b = logic.unknown("B")
    assert ~(a & b) == ~b | ~a
    assert a & b != a | b
    assert a | ~a == ALWAYS
    assert a & ~logic.unknown("A") == NEVER
