import pytest

from tests.guards.support import CUDA, HIPIFIED, findings, fixed


def scan(root, body, matrix=CUDA):
    return findings(root, {"a.cu": f"#include <cuda.h>\nvoid f(int x) {{\n{body}\n}}\n"}, matrix)


@pytest.mark.parametrize(
    ("body", "suggestion"),
    [
        ("if (CUDA_VERSION >= 11080) g();", "remove the test: it is always true"),
        ("if constexpr (CUDART_VERSION < 11080) g();", "remove the test: it is always false"),
        ("if (p->ok() && 11080 <= CUDA_VERSION /* new */ && (a || b)) g();", "p->ok() && (a || b)"),
        ('if (!(CUDA_VERSION < 11000 ||\n is("&&"))) g();', '!(is("&&"))'),
        ("if (int n = g(); CUDA_VERSION >= 11000 and n) g();", "n"),
        ("#define CHECK(e) do { \\\n if (CUDA_VERSION < 11050 || e) g(); } while (0)", "e"),
        (
            "if (__CUDACC_VER_MAJOR__ > 11 || (__CUDACC_VER_MAJOR__ == 11 && __CUDACC_VER_MINOR__ >= 4)) g();",
            "remove the test: it is always true",
        ),
    ],
)
def test_a_dead_condition_comes_with_its_simpler_form(tmp_path, body, suggestion):
    (finding,) = scan(tmp_path, body)
    assert (finding.kind, finding.suggestion, finding.fixable) == ("dead", suggestion, False)
    assert "the oldest supported is 12.0" in finding.message


@pytest.mark.parametrize(
    "body",
    [
        "if (driver_version < 11040) g();",
        "if (driver_version < CUDA_VERSION) g();",
        "if (CUDA_VERSION >= 12040) g();",
        "if (CUDA_VERSION >= kOldest) g();",
        "if (CUDA_VERSION < 12000) { throw Old(); }",
        "static_assert(CUDA_VERSION >= 11000);",
        '// if (CUDA_VERSION >= 11000)\n/* if (CUDA_VERSION > 110600) */ g("if (CUDA_VERSION >= 11000)");',
        "#if 0\nif (CUDA_VERSION >= 11000) g();\n#endif",
        "if (CUDA_VERSION >= 11000 && a ? b : c) g();",
        "if (CUDA_VERSION >= 11000) g();  // crosswarp: keep",
    ],
)
def test_silent(tmp_path, body):
    assert scan(tmp_path, body) == []


@pytest.mark.parametrize(
    "body",
    [
        "#define CHECK(e) if (CUDA_VERSION < 11500 && e) g();",
        "#define HAS_SORT() (CUDA_VERSION < 11500)",
        "constexpr bool old = CUDA_VERSION < 11500;",
        "return g(x, CUDA_VERSION < 11500 ? 1 : 2);",
    ],
)
def test_an_impossible_version_is_wrong_anywhere(tmp_path, body):
    (finding,) = scan(tmp_path, body)
    assert (finding.kind, finding.line, finding.suggestion) == ("wrong", 3, "CUDA_VERSION < 11050, which is CUDA 11.5")


def test_other_builds_keep_a_condition(tmp_path):
    body = "if (CUDA_VERSION >= 11080) g();"
    (finding,) = scan(tmp_path, body, HIPIFIED)
    assert (finding.kind, finding.message.endswith("but not on ROCm")) == ("kept", True)
    (finding,) = scan(tmp_path, body, CUDA + 'downstream: {internal: {cuda: "11.4"}}\n')
    assert (finding.kind, "internal" in finding.message) == ("kept", True)


def test_fix_edits_none_of_it(tmp_path):
    source = "#include <cuda.h>\nvoid f() { if (CUDA_VERSION < 11500) g(); }\n"
    assert fixed(tmp_path, {"a.cu": source}) == source
