"""The benchmark's report in JSON."""

import json
import sys
import unittest

import harness


class Report(unittest.TestCase):
    def test_it_succeeds_and_gives_the_ratio(self) -> None:
        options = ["--quick", "--json", "--backend", harness.BACKEND]
        done = harness.run(harness.BUILD / "bin/cubatch-bench", *options, "crowd", timeout=None)
        # The table says which parts of the benchmark were skipped.
        print(done.errors, file=sys.stderr)
        self.assertEqual(done.returncode, 0)
        ratios = json.loads(done.stdout)["ratios"]
        self.assertEqual(list(ratios), ["crowd_vs_twelve"])
        self.assertGreater(ratios["crowd_vs_twelve"], 0)


if __name__ == "__main__":
    harness.main()
