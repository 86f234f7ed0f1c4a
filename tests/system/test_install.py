"""What `cmake --install` gives, used from outside the checkout."""

import os
import re

import harness
from harness import BUILD, ROOT, Daemon, run


class Installed(harness.DaemonTest):
    def succeed(self, *command, **options):
        done = run(*command, cwd=self.folder, **options)
        self.assert_exit(done, 0)
        return done.stdout.decode()

    def setUp(self):
        super().setUp()
        self.succeed("cmake", "--install", BUILD, "--prefix", self.folder)
        self.static = next(self.folder.rglob("libcubatch.a"))
        self.shared = self.static.with_suffix(".so")

    def test_the_programs_run(self):
        with Daemon(program=self.folder / "bin" / "cubatchd") as daemon:
            command = ["bin/cubatch", "--socket", daemon.path, "run", "stats", "-"]
            self.assertIn('"sum":3', self.succeed(*command, input=b"\1\2"))

    def test_programs_link_with_either_library(self):
        source = ROOT / "client" / "examples" / "ragged_stats.c"
        for libraries in (
            [self.shared, f"-Wl,-rpath,{self.shared.parent}"],
            [self.static, "-lcjson", "-pthread"],
        ):
            self.succeed(
                os.environ.get("CC", "cc"), "-Iinclude", source, *libraries, "-o", "example"
            )
            self.assertIn("1000 of 1000", self.succeed("./example", env=self.daemon.environment()))

    def test_no_fault_injection_is_installed(self):
        self.assertIn(b"CUBATCH_FAULTS", (BUILD / "tests" / "cubatchd-faulty").read_bytes())
        for path in self.folder.rglob("*"):
            if path.is_file():
                self.assertNotIn(b"CUBATCH_FAULTS", path.read_bytes(), path)

    def test_the_header_is_plain_c_and_cpp(self):
        for compiler, language, standard in [("cc", "c", "c99"), ("c++", "c++", "c++11")]:
            flags = ["-x", language, f"-std={standard}", "-pedantic", "-Wall", "-Werror"]
            self.succeed(
                compiler, *flags, "-fsyntax-only", "-Iinclude", "-", input=b"#include <cubatch.h>"
            )

    def test_both_libraries_export_the_header_and_nothing_else(self):
        header = (self.folder / "include" / "cubatch.h").read_text()
        declared = set(re.findall(r"^\w[\w *]*\b(cubatch_\w+)\(", header, re.MULTILINE))
        self.assertGreater(len(declared), 10)
        for flag, library in [("-D", self.shared), ("-g", self.static)]:
            listed = self.succeed("nm", flag, "--defined-only", library)
            self.assertEqual(set(re.findall(r" [B-Z] (\w+)", listed)), declared)

    def test_the_library_cannot_print_exit_or_reach_cuda(self):
        needed = set(re.findall(r" U (\w+)", self.succeed("nm", "-D", self.shared)))
        self.assertIn("sendmsg", needed)
        forbidden = r"(__)?v?f?printf.*|f?puts|perror|stdout|stderr|_?exit|abort"
        forbidden += r"|__assert_fail|signal|sigaction|dlopen|cu.*"
        self.assertEqual([name for name in needed if re.fullmatch(forbidden, name)], [])


if __name__ == "__main__":
    harness.main()
