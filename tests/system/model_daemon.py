"""What the tests of loading models share."""

from __future__ import annotations

import base64
import fcntl
import os
import struct
import tempfile
from pathlib import Path
from typing import Any

from harness import Control
from model_bytes import floats
from test_protocol import memfd
from test_quotas import SharedDaemonTest

SEALS = fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW
LIBRARY = os.environ.get("CUBATCH_ONNXRUNTIME", "")
NO_LIBRARY = "there is no ONNX Runtime: install tests/requirements.txt, or set CUBATCH_ONNXRUNTIME"
Json = dict[str, Any]


def text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def values(result: Json) -> list[float]:
    return [value for (value,) in struct.iter_unpack("f", base64.b64decode(result["data"]))]


def try_load(control: Control, data: bytes, name: str = "m") -> Json:
    with memfd(data, SEALS) as fd:
        return control.ask("load_model", [fd], name=name, size=len(data))


def load(control: Control, data: bytes, name: str = "m") -> Json:
    reply = try_load(control, data, name)
    assert reply["ok"], reply
    return reply["result"]


def factor(control: Control, which: str | int = "m") -> float:
    """Runs one of model_bytes.times, by its name or by a pipeline's handle."""
    key = {"handle": which} if isinstance(which, int) else {"pipeline": f"model={which}"}
    one, two = values(control.result("run", **key, type="f32", shape=[2], data=text(floats(1, 2))))
    assert two == 2 * one
    return one


class ModelTest(SharedDaemonTest):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory(prefix="cubatch-test-")
        self.addCleanup(directory.cleanup)
        self.root = Path(directory.name)
        self.folder = self.root / "models"
        self.folder.mkdir()

    def serve(self, *arguments: str, runs: bool = True, **options: Any) -> Control:
        """Starts a daemon with the folder, and connects. Unless it `runs`, it has no library."""
        if runs and not LIBRARY:
            self.skipTest(NO_LIBRARY)
        library = LIBRARY if runs else self.root / "absent.so"
        self.start("--onnxruntime", library, "--models", self.folder, *arguments, **options)
        return self.connect()

    def put(self, name: str, data: bytes) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def totals(self) -> Json:
        return self.daemon.status()["models"]

    def rows(self, control: Control) -> dict[str, Json]:
        return {row["name"]: row for row in control.result("models")["models"]}

    def assert_fails(self, reply: Json, code: str, *parts: str) -> None:
        self.assertFalse(reply["ok"], reply)
        self.assertEqual(reply["error"]["code"], code, reply)
        for part in parts:
            self.assertIn(part, reply["error"]["message"])
