"""Fails if the product's files use each other in a circle, or if a file uses a higher layer.

Usage: layers.py SOURCE BUILD

A file uses another if it includes it, or if its object file needs a symbol that the other defines.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

# From the lowest layer to the highest. A file may use its own layer and those before it.
# "folder/" is the files directly in that folder. Any other entry is a pattern for whole paths, in
# which * matches slashes too, and such an entry takes a file away from its folder's layer.
LAYERS = [
    "proto/util/",
    "proto/image/",
    "proto/model/",
    "proto/",
    "kernels/backend/",
    "kernels/backend/cpu/",
    "kernels/backend/cuda/",
    "kernels/steps/*",  # one layer, because it has both the steps' helpers and their table
    "kernels/engines/*",
    "kernels/pipeline/",
    "kernels/compiler/",
    "kernels/diagnosis/",
    "daemon/log.*",
    "daemon/config/",
    "daemon/ipc/",
    "daemon/compiler/",
    "daemon/worker/memory/",
    "daemon/worker/run/",
    "daemon/worker/schedule/",
    "daemon/worker/intake/",
    "daemon/supervisor/session/",
    "daemon/supervisor/recovery/",
    "daemon/supervisor/commands/",
    "daemon/supervisor/server/",
    "daemon/worker/worker.*",
    "daemon/diagnose.*",
    "daemon/main.c",
    "client/include/",
    "client/lib/",
    "client/cli/",
    "client/cli/formats/",
    "client/cli/commands/",
    "client/cli/main.c",
    "client/examples/",
]
PRODUCT_FOLDERS = ["proto", "kernels", "daemon", "client"]
SUFFIXES = [".c", ".h", ".cu", ".cuh"]

# For each file, the files that it uses, each with one #include or symbol as evidence.
Uses = dict[str, dict[str, str]]


def layer_of(name: str) -> int | None:
    matches = [layer for layer in LAYERS if fnmatchcase(name, layer)]
    layer = matches[0] if matches else f"{PurePath(name).parent}/"
    return LAYERS.index(layer) if layer in LAYERS else None


def product_files(source: Path) -> Iterator[str]:
    for folder in PRODUCT_FOLDERS:
        for path in sorted((source / folder).rglob("*")):
            if path.suffix in SUFFIXES:
                yield str(path.relative_to(source))


def add_includes(uses: Uses, source: Path) -> None:
    for name, used in uses.items():
        text = (source / name).read_text(encoding="utf-8")
        for header in re.findall(r'(?m)^\s*#\s*include\s*["<](.+?)[">]', text):
            for folder in (PurePath(name).parent, ".", "client/include"):
                path = os.path.normpath(PurePath(folder, header))
                if path in uses:
                    used[path] = "#include"
                    break


def object_files(source: Path, build: Path) -> Iterator[tuple[str, Path]]:
    """Asks the build for its objects, because the folder also keeps those of deleted sources."""
    for entry in json.loads((build / "compile_commands.json").read_bytes()):
        words = shlex.split(entry["command"])
        name = os.path.relpath(Path(entry["file"]).resolve(), source)
        yield name, Path(entry["directory"], words[words.index("-o") + 1])


def add_symbols(uses: Uses, source: Path, build: Path) -> None:
    definers = defaultdict(list)
    needs = []
    for name, path in object_files(source, build):
        if name not in uses:
            continue
        listed = subprocess.check_output(["nm", "--extern-only", "--portability", path], text=True)
        for symbol, kind, *_ in map(str.split, listed.splitlines()):
            if kind == "U":
                needs.append((name, symbol))
            else:
                definers[symbol].append(name)
    if not needs:
        sys.exit(f"{build} has no object files of {source}: name the build folder of that source")
    for name, symbol in needs:
        # Two programs may define the same symbol. A file is linked with the nearest definition.
        nearness = {other: len(os.path.commonpath([name, other])) for other in definers[symbol]}
        if nearness:
            uses[name].setdefault(max(nearness, key=nearness.__getitem__), symbol)


def layer_problems(uses: Uses) -> Iterator[str]:
    layers = {name: layer for name in uses if (layer := layer_of(name)) is not None}
    for name, used in uses.items():
        if name not in layers:
            yield f"{name} is in no layer: move it, or add its folder to LAYERS in layers.py"
            continue
        for other, evidence in sorted(used.items()):
            if layers.get(other, 0) > layers[name]:
                yield f"{name} uses {other} ({evidence}), which is in a higher layer"


def reachable_from(start: str, uses: Uses) -> set[str]:
    seen: set[str] = set()
    frontier = set(uses[start])
    while frontier:
        seen |= frontier
        frontier = {other for name in frontier for other in uses[name]} - seen
    return seen


def circle_problems(uses: Uses) -> Iterator[str]:
    reachable = {name: reachable_from(name, uses) for name in uses}
    for name in uses:
        circle = sorted(other for other in reachable[name] if name in reachable[other])
        if circle and circle[0] == name:
            yield f"these files use each other in a circle: {' '.join(circle)}"


def find_problems(source: Path, build: Path) -> list[str]:
    uses: Uses = {name: {} for name in product_files(source)}
    add_includes(uses, source)
    add_symbols(uses, source, build)
    return [*layer_problems(uses), *circle_problems(uses)]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    if problems := find_problems(Path(sys.argv[1]).resolve(), Path(sys.argv[2])):
        remedy = "Move the shared code down a layer, or return a value or take a callback."
        sys.exit("\n".join([*problems, remedy]))
    print("No file uses a higher layer, and there are no circles.")
