"""`crosswarp report`, after steps have left matrix.yaml."""

import pytest

MATRIX = """
    build: touch $CROSSWARP_OUT/a
    variants:
      - {cpu: true, name: one}
"""


@pytest.mark.parametrize(
    ("failing", "step"),
    [
        (MATRIX + "      - {cpu: true, name: two, build: 'false'}", "build(two)"),
        (MATRIX + "    checks: {unit: 'false'}", "unit(one)"),
    ],
)
def test_a_deleted_step_is_left_out_and_named(project, failing, step):
    project.commit("start", {"matrix.yaml": failing})
    assert project.run().code == 1
    done = project.write({"matrix.yaml": MATRIX}).crosswarp("report", "--no-guards", "--format", "json")
    assert (done.code, list(done.statuses)) == (0, [("one", "build"), ("one", "audit")])
    assert step in done.err
    project.commit("delete")
    assert project.crosswarp("report", "--no-guards", "--commit", "HEAD~").code == 1
