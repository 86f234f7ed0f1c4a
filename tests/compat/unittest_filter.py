"""Runs a release's unittest file without the cases that $CUBATCH_SUPERSEDED names.

Usage: unittest_filter.py FILE BACKEND
"""

import importlib
import os
import sys
from pathlib import Path

# The release's harness reads the backend from the first argument.
path = Path(sys.argv.pop(1))
sys.path[0] = str(path.parent)
module = importlib.import_module(path.stem)
for case in os.environ["CUBATCH_SUPERSEDED"].split():
    class_name, method = case.split(".")
    # unittest collects only the attributes that it can call.
    setattr(getattr(module, class_name), method, None)
# The harness runs the tests that it finds in __main__.
sys.modules["__main__"] = module
module.harness.main()
