import random

import pytest

from crosswarp.preprocessor import Code, Source
from crosswarp.rules.availability.inline_ptx import written_names


def read(text):
    return list(written_names(Code(Source(text.encode()))))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));', ["tanh.approx.f32"]),
        ('__asm__ __volatile__ ("fence.sc.cluster;" ::: "memory");', ["fence.sc.cluster"]),
        ('asm("ld.global" /* ; */ ".L2::128B" // :\n ".f32 %0, [%1];");', ["ld.global.L2::128B.f32"]),
        ('asm("{\\n\\t.reg .pred p;\\nAGAIN%=:\\n@!p bra AGAIN%=; @p st.u8 [%0], 1;}");', ["bra", "st.u8"]),
        ('asm(R"x(\n// add.bf16; "\nelect.sync _|p, -1;\n)x");', ["elect.sync"]),
        ('asm("// a; b\\n membar.gl; /* c; d */");', ["membar.gl"]),
        ('asm("mov.u32 %0, %%clusterid.x;");', ["mov.u32", "%clusterid"]),
        ('asm("cp.async\\\n.wait_all;");', ["cp.async.wait_all"]),
        ('asm("shfl .sync .idx.b32 %0, %1, 0, 31, -1;");', ["shfl.sync.idx.b32"]),
        ('asm("mma.sync." SHAPE("a;b") ".f32 {%0};");', ["mma.sync.?.f32"]),
        ('asm("wgmma.m64n%2k16.f32 {%0};");', ["wgmma.m64n?.f32"]),
        ('asm("vote.ballot" REST);', ["vote.ballot?"]),
        ('#define ADD(T) asm("add." #T " %0;" \\\n : "=r"(x))\nconst char* s = "b.c;";', ["add.?"]),
        ('asm("{"\n#if A\n"ld.a;"\n#else\n#error "no: b.c;"\n"ld.b;"\n#endif\n"}");', ["ld.a", "ld.b"]),
        ('asm("ld.global"\n#if A\n".L2::128B"\n#endif\n".f32 %0;");', ["ld.global?"]),
        ('#if A\nasm("ld.a;"\n#else\nasm("ld.b;"\n#endif\n: "=r"(x));', ["ld.a", "ld.b"]),
        ('run_asm("ld.a;"); wasm("ld.b;"); // asm("ld.c;")\nputs("asm(\\"ld.d;\\")");', []),
        ('asm(PREFIX "add.bf16 %0;");', []),
        ("asm(", []),
    ],
)
def test_names(text, names):
    assert [found.name for found in read(text)] == names


NAMES = ["ld.global.L2::128B.f32", "mbarrier.try_wait.parity.shared::cta.b64", "bar.sync", "cvt.rn.bf16x2.f32", "trap"]
BEFORE = ["", "{ ", "{\n.reg .b32 t;\n", "@p ", "@!%p1 ", "WAIT_%=: ", "// not.this;\n", "/* nor.this; */", "\t"]
OPERANDS = ["", " %0, [%1+4]", " {%0, %1}, p", "\t0", " t|p, 0f3F800000"]
GAPS = ["", " ", "\n    ", ' /* ":;" */ ', " // ):\n", " \\\n"]


def literal(chance, piece):
    if chance.random() < 0.3:
        return f' R"ptx({piece})ptx"'
    return '"' + piece.replace("\n", "\\n").replace("\t", "\\t") + '"'


@pytest.mark.parametrize("seed", range(5))
def test_names_and_offsets_do_not_depend_on_how_the_text_is_cut_into_literals(seed):
    chance = random.Random(seed)
    for _ in range(200):
        names = chance.choices(NAMES, k=chance.randint(1, 4))
        ptx = "".join(f"{chance.choice(BEFORE)}{name}{chance.choice(OPERANDS)};" for name in names)
        cuts = sorted(chance.choices(range(len(ptx)), k=chance.randint(0, 6)))
        text = "asm volatile("
        for start, end in zip([0, *cuts], [*cuts, len(ptx)], strict=True):
            text += literal(chance, ptx[start:end]) + chance.choice(GAPS)
        text += ': "=r"(x) : "l"(a ? b : c) : "memory");'

        found = read(text)
        assert [each.name for each in found] == names, text
        assert [text[each.offset] for each in found] == [name[0] for name in names], text
