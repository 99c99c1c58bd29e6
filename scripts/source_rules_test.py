"""Runs a copy of source_rules.py in small trees, to show that each rule can fail."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HEADERS = ["src/text/t.h", "src/io/i.h", "src/checks/lock/l.h", "matchers/m.h", "tests/support/s.h"]


class SourceRules(unittest.TestCase):
    def expect(self, name: str, text: str, complaint: str = "") -> None:
        with self.subTest(name=name, text=text), tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            for path, content in (dict.fromkeys(HEADERS, "") | {name: text}).items():
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_text(content)
            (root / "scripts").mkdir()
            script = shutil.copy(Path(__file__).with_name("source_rules.py"), root / "scripts")
            run = subprocess.run([sys.executable, script], capture_output=True, text=True)
            self.assertEqual(run.returncode, 1 if complaint else 0, run.stderr)
            self.assertIn(complaint, run.stderr)

    def test_downward_includes_pass(self) -> None:
        self.expect("src/io/a.cc", '#include <map>\n#include "io/i.h"\n#include "../text/t.h"')
        self.expect("src/torch/a.cc", '#include "m.h"\n#include "checks/lock/l.h"')

    def test_upward_includes_fail_however_they_are_spelt(self) -> None:
        for name in ['"io/i.h"', "<io/i.h>", '"../io/i.h"', '"text/../io/i.h"', '"../src/io/i.h"']:
            self.expect("src/text/a.cc", f"\n #  include {name}", "a.cc:2: src/text must not")
        self.expect("src/checks/lock/a.h", '#include "../../../matchers/m.h"', "matchers/m.h")
        self.expect("include/ckptest/a.h", '#include "text/t.h"', "src/text/t.h")

    def test_unknown_folders_fail(self) -> None:
        self.expect("src/report/a.cc", "", "src/report is not a layer")
        self.expect("src/a.h", "", "is not a layer")
        self.expect("src/cli/a.cc", '#include "../../tests/support/s.h"', "must not include")

    def test_long_double_fails_in_code_only(self) -> None:
        for code in ["long double x;", "long\n  double x;", "x * 0.5L", "1e400L", "0x1p-9L"]:
            self.expect("src/io/a.cc", f"f('\"');\n{code} // \"", "a.cc:2: long double")
        self.expect("src/io/a.cc", '// long double\nf("long double", 1L, 0x1eL, 1.0);')


if __name__ == "__main__":
    unittest.main()
