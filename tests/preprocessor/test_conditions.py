"""The lexer and the evaluator, against the real preprocessor."""

import random

import pytest

from crosswarp.preprocessor import may, must
from tests.guards import oracle
from tests.guards.support import load

pytestmark = pytest.mark.toolchain

DEFINES = """\
#define ONE 1
#define SUM 1 + 2
#define SELF SELF + 4
#define EMPTY
#define ID(x) x
#define TWICE(x) (x + x)
#define CAT(a, b) a##b
#define FIRST(a, ...) a
#define REST(a, ...) FIRST(__VA_ARGS__)
#define CALL TWICE
#define HAS_ONE defined(ONE)
#define SPACED (3)
#undef NONE
"""
LEAVES = [
    *(
        "0",
        "1",
        "2",
        "7",
        "010",
        "0x1F",
        "0b101",
        "1'000",
        "3u",
        "5LL",
        "0xFFFFFFFFFFFFFFFF",
        "9223372036854775807",
        "'a'",
    ),
    *("true", "false", "ONE", "SUM", "SELF", "NONE", "EMPTY 3", "SPACED", "HAS_ONE", "defined ONE", "defined(NONE)"),
    *("ID(SUM)", "TWICE(ID(2))", "CAT(1, 2)", "CAT(, 2)", "CAT(O, NE)", "REST(1, (2, 3), 4)", "CALL(3)", "(ID)"),
]
BINARY = ["+", "-", "*", "&", "|", "^", "<", ">", "<=", ">=", "==", "!=", "&&", "||", "and", "or", "bitand"]


def expression(rng, depth=0):
    if rng.random() < 0.25 * depth:
        return rng.choice(LEAVES)
    a, b, c = (expression(rng, depth + 1) for _ in range(3))
    forms = [f"{a} {rng.choice(BINARY)} {b}"] * 4 + [f"({a})", f"{rng.choice(['!', '-', '~', '+', 'not'])} {a}"]
    return rng.choice(
        [
            *forms,
            f"{a} ? {b} : {c}",
            f"({a} {rng.choice(['/', '%', '<<', '>>'])} {rng.choice('1357')}u * 1)".replace(
                "u * 1", rng.choice(["", "u"])
            ),
        ]
    )


def compiled(tmp_path, text):
    """The marks that we say are surely compiled; none may be in doubt."""
    project = load(tmp_path, {"a.cu": text.encode()})
    scope, supported = project.scope("a.cu"), project.space.supported
    marks = {f"mark{n}_": scope.compiled_at(text.index(f"mark{n}_")) for n in range(text.count("mark"))}
    assert all(may(truth) & supported == must(truth) & supported for truth in marks.values())
    return [mark for mark, truth in marks.items() if may(truth) & supported]


@pytest.mark.parametrize("seed", range(3))
def test_arithmetic_and_expansion(tmp_path, seed):
    rng = random.Random(seed)
    tests = [f"({expression(rng)}) {rng.choice(['', '& 1', '< 0', '& 4'])}" for _ in range(400)]
    text = DEFINES + "".join(f"#if {test}\nmark{n}_\n#endif\n" for n, test in enumerate(tests))
    assert compiled(tmp_path, text) == oracle.cpp(text).split()


DISTRACTIONS = [
    *oracle.NOISE,
    "/\\\n* #endif *\\\n/",
    "/\\\n/ \\ \n#endif",
    "don't /* open",
    'say "open /* too',
    '"a\\\n#endif"',
    '"\\\\" /*\n#endif */',
    'u8R"(\n#endif\n)" LR"ab()"\n#endif\n)ab"',
    'NOTR"(" /*\n#endif */',
    "0x1'f'2 1.5'0e+1'1 /*\n#endif */",
    "case'\"': /*\n#endif */",
    "x /* a\n */ # endif",
    "x \\\n#endif",
    '#define S R"(a // b)" /*\n#endif */',
    "#pragma it's /* open",
    "#",
]
OPENINGS = ["#if 1", "#if 0", "/* a\nb */ # /**/ if 0", "%:if 0", "\\\n#\\\ni\\\nf 0", "\f#if 1 /*\n*/ - 1", "#if(0)"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_directives_are_found_where_cpp_finds_them(tmp_path, line_end):
    rng = random.Random(line_end)
    lines = []
    for n in range(0, 600, 2):
        lines += [rng.choice(OPENINGS), rng.choice(DISTRACTIONS), f"mark{n}_", rng.choice(["#else", "#elifndef NONE"])]
        lines += [rng.choice(DISTRACTIONS), f"mark{n + 1}_", "#endif"]
    text = line_end.join(["#undef NONE", *lines]).replace("\r\n", "\n").replace("\n", line_end)
    assert compiled(tmp_path, text) == [word for word in oracle.cpp(text).split() if word.startswith("mark")]
