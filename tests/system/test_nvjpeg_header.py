"""Compares our declarations of nvJPEG with the header in NVIDIA's wheel.

Usage: test_nvjpeg_header.py CC CUDA_INCLUDE_FOLDER...
"""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from harness import skip_all

ROOT = Path(__file__).resolve().parents[2]
TYPES = ROOT / "kernels/engines/nvjpeg/types.h"

CHECK_CALLS = """
#include "kernels/engines/nvjpeg/calls.h"
#define X(name, ...) _Static_assert( \\
    _Generic(&nvjpeg##name, nvjpegStatus_t (*)(__VA_ARGS__): 1, default: 0), #name);
NVJPEG_CALLS(X)
"""


def declared_facts() -> list[str]:
    """Gives a C expression for each constant, size, offset and member's type in our header."""
    text = TYPES.read_text()
    facts: list[str] = re.findall(r"#define (NVJPEG_\w+) ", text)
    facts += re.findall(r"^ +(\w+) = ", text, re.MULTILINE)
    facts += [f"sizeof({name})" for name in re.findall(r"(\w+_t|\w+Type);", text)]
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", text, re.DOTALL):
        for line in body.strip().splitlines():
            parts = re.fullmatch(r" *([\w ]+ \(?\*?)(\w+)(.*);", line)
            assert parts, f"this test cannot read the member {line}"
            before, member, after = parts.groups()
            facts.append(f"offsetof({name}, {member})")
            facts.append(f"_Generic(&(({name} *)0)->{member}, {before}(*){after}: 1, default: 0)")
    return facts


def evaluate(compiler: list[str], preamble: str, facts: list[str]) -> list[str]:
    prints = "".join(f'printf("%ld\\n", (long)({fact}));\n' for fact in facts)
    source = f"#include <stddef.h>\n#include <stdio.h>\n{preamble}\nint main(void) {{{prints}}}"
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/facts"
        subprocess.run([*compiler, "-xc", "-", "-o", program], input=source, text=True, check=True)
        return subprocess.check_output([program], text=True).split()


def main(cc: str, *folders: str) -> int:
    try:
        files = metadata.files("nvidia-nvjpeg") or []
    except metadata.PackageNotFoundError:
        files = []
        skip_all(f"{sys.executable} has no nvidia-nvjpeg")
    (header,) = (file.locate() for file in files if file.name == "nvjpeg.h")
    compiler = [cc, "-std=c11", f"-I{ROOT}", *(f"-I{folder}" for folder in folders)]
    facts = declared_facts()
    assert len(facts) > 30, "this test no longer finds the declarations"
    ours = evaluate(compiler, f'#include "{TYPES}"', facts)
    theirs = evaluate(compiler, f'#include "{header}"\n{CHECK_CALLS}', facts)
    for fact, our, their in zip(facts, ours, theirs):
        if our != their:
            print(f"{fact} is {our} here, and {their} in nvjpeg.h")
    return ours != theirs


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
