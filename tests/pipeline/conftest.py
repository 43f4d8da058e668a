import pytest

MATRIX = """
    build: {run: bash src/build.sh, inputs: [src]}
    checks:
      unit: {run: bash checks/unit.sh, inputs: [checks]}
    variants:
      - {cpu: true, name: one}
      - {cpu: true, name: two, tiers: nightly}
"""


@pytest.fixture
def small(project):
    """Two variants that build with a shell script."""
    files = {"src/build.sh": 'cp src/data "$CROSSWARP_OUT"', "src/data": "1", "README": ""}
    project.commit("start", {"matrix.yaml": MATRIX, "checks/unit.sh": 'test -s "$CROSSWARP_OUT/data"', **files})
    return project
