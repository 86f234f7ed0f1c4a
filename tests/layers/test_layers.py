"""Checks that layers.py finds each kind of problem, in small source trees."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

import pytest
from layers import find_problems


def function(name: str, *calls: str) -> str:
    body = "".join(f"void {call}(void); {call}();" for call in calls)
    return f"void {name}(void) {{ {body} }}\n"


SOUND = {
    "proto/util/list.c": function("list"),
    "proto/ring.c": '#include "proto/ring.h"\n' + function("ring", "list"),
    "proto/ring.h": "",
    "daemon/log.c": function("say", "ring"),
    "daemon/main.c": function("start", "say"),
    # The command has a function of the same name as the daemon's.
    "client/cli/io.c": function("say"),
    "client/cli/commands/run.c": function("run", "say"),
    "client/cli/main.c": function("start", "run"),
}


@pytest.mark.parametrize(
    ("added", "problems"),
    [
        ({}, []),
        (
            {"proto/util/up.c": function("up", "ring")},
            ["proto/util/up.c uses proto/ring.c (ring), which is in a higher layer"],
        ),
        (
            {"proto/util/up.h": '#include "../ring.h"'},
            ["proto/util/up.h uses proto/ring.h (#include), which is in a higher layer"],
        ),
        (
            {f"proto/{name}.c": function(name, call) for name, call in ("ab", "bc", "ca", "da")},
            ["these files use each other in a circle: proto/a.c proto/b.c proto/c.c"],
        ),
        (
            {"daemon/new.h": ""},
            ["daemon/new.h is in no layer: move it, or add its folder to LAYERS in layers.py"],
        ),
    ],
)
def test_problems(tmp_path: Path, added: dict[str, str], problems: list[str]) -> None:
    files = {**SOUND, **added}
    entries = []
    for name, text in files.items():
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    for name in files:
        if name.endswith(".c"):
            command = f"cc -I. -o {name}.o -c {name}"
            subprocess.run(command.split(), cwd=tmp_path, check=True)
            entries.append({"directory": tmp_path, "file": tmp_path / name, "command": command})
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries, default=str))
    assert find_problems(tmp_path, tmp_path) == problems
