"""pgemm's table of a handle for each stream, which only ROCm builds use, run on the host with numbered handles."""

import subprocess
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[1] / "csrc/src"
PROGRAM = """
#include <stdio.h>
#include "vendor/handles.h"
long created = 0;
int main() {
  pgemm::vendor::StreamHandles<long> handles([] { return ++created; });
  int device, capturing;
  for (long stream; scanf("%d %ld %d", &device, &stream, &capturing) == 3;) {
    long handle = 0, before = created;
    handles.get(device, reinterpret_cast<void*>(stream), capturing, handle);
    if (capturing && created != before) return 1;
    printf("%ld ", handle);
  }
}
"""


@pytest.mark.toolchain
def test_streams_never_share_a_handle_and_a_capture_creates_none(tmp_path):
    program = tmp_path / "handles"
    subprocess.run(
        ["g++", "-std=c++17", "-I", SOURCES, "-xc++", "-", "-o", program], input=PROGRAM.encode(), check=True
    )
    calls = [  # device, stream and capturing; then the handle, or 0 for a refusal
        ("0 0 1", 0),  # no warm-up
        ("0 0 0", 1),
        ("0 7 0", 3),
        ("0 0 0", 1),
        ("0 8 1", 2),  # the spare
        ("0 8 1", 2),
        ("0 9 1", 0),  # no spare is left
        ("0 7 1", 3),
        ("1 0 0", 4),
        ("0 9 1", 0),  # another device's spare doesn't serve
        ("0 0 0", 1),
        ("0 9 1", 6),
    ]
    script = "\n".join(call for call, _ in calls)
    done = subprocess.run([program], input=script, capture_output=True, text=True, check=True)
    assert done.stdout.split() == [str(handle) for _, handle in calls]
