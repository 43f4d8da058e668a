import pytest

from tests.guards.support import findings

GUARD = "#if CUDA_VERSION >= 12040\nint x;\n#endif\n"
CONFIG = {"config.h": "#include <cuda.h>\n#define HAS_FP8 (CUDA_VERSION >= 12040)\n"}


@pytest.mark.parametrize(
    ("text", "header"),
    [
        (GUARD + "#include <cuda.h>\n", "<cuda.h>"),
        (GUARD + '#include "config.h"\n', '"config.h"'),
        ('#if HAS_FP8\nint x;\n#endif\n#include "config.h"\n', '"config.h"'),
    ],
)
def test_a_macro_is_tested_above_its_header(tmp_path, text, header):
    (finding,) = findings(tmp_path, {"a.h": text} | CONFIG)
    assert (finding.rule, finding.suggestion) == ("late-include", f"move `#include {header}` above this line")
    assert findings(tmp_path, {"a.h": f"#include {header}\n{text}"} | CONFIG) == []


@pytest.mark.parametrize(
    "text",
    [
        "#include <other/library.h>\n" + GUARD + "#include <cuda.h>\n",
        '#ifndef HAS_FP8\n#include "config.h"\n#endif\n',
    ],
)
def test_it_may_be_defined_already(tmp_path, text):
    assert findings(tmp_path, {"a.h": text} | CONFIG) == []
