"""Small libraries and wheels to audit."""

import shutil
import struct
import subprocess
import sys
import zipfile
import zlib

import pytest
import zstandard

from crosswarp.audit.rules import Expectation, audit
from crosswarp.backends import Arch

KERNEL = '__global__ void k(float* x) { *x *= 2; }\nextern "C" void go(float* x) { k<<<1, 1>>>(x); }\n'


def compile_library(output, source, *flags, compiler="g++"):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    file = output.with_suffix(".cpp" if compiler == "g++" else ".cu")
    file.write_text(source)
    pic = ["-Xcompiler", "-fPIC"] if compiler == "nvcc" else ["-fPIC"]
    subprocess.run([compiler, "-shared", *pic, file, "-o", output, *flags], check=True, capture_output=True)
    return output


def with_section(output, name, content):
    data = output.with_suffix(".bin")
    data.write_bytes(content)
    return compile_library(output, f'asm(".section {name},\\"a\\"\\n.incbin \\"{data}\\"\\n.text");')


def bundle(*targets, code=b"\x7fELF k.kd\0"):
    names = [b"host-x86_64-unknown-linux-gnu-", *(f"hipv4-amdgcn-amd-amdhsa--{name}".encode() for name in targets)]
    table = b"".join(struct.pack("<QQQ", 4096, len(code) * bool(at), len(n)) + n for at, n in enumerate(names))
    return (b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + table).ljust(4096, b"\0") + code


def compressed(plain, version, method):
    body = zstandard.compress(plain) if method else zlib.compress(plain)
    sizes = {
        1: struct.pack("<I", len(plain)),
        2: struct.pack("<II", len(body) + 24, len(plain)),
        3: struct.pack("<QQ", len(body) + 32, len(plain)),
    }
    return b"CCOB" + struct.pack("<HH", version, method) + sizes[version] + bytes(8) + body


def aligned(*parts):
    return b"".join(part + bytes(-len(part) % 4096) for part in parts)


def wheel(path, *members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("pkg/__init__.py", "")
        for member in members:
            archive.write(member, f"pkg/{member.name}")
    return path


def archs(text):
    return tuple(map(Arch.parse, text.split()))


def probe(script, env=None):
    return subprocess.run(
        [sys.executable, "-"], input=script, env=env, capture_output=True, text=True, check=True
    ).stdout


def said(files, wanted="", probe=None, **expect):
    """What an audit finds, as `kind rule`."""
    return [f"{item.kind} {item.rule}" for item in audit(files, Expectation(archs=archs(wanted), **expect), probe)]
