"""Tables that other engines wrote, if the conformance corpus lies beside the checkout."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

RUNNER = Path(__file__).resolve().parents[3] / "shared/corpus/run.py"


@pytest.mark.slow
@pytest.mark.skipif(not RUNNER.exists(), reason="the conformance corpus is absent")
def test_every_table_gives_the_right_answers() -> None:
    outcome = subprocess.run([sys.executable, RUNNER], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert re.search(r"^(\d+)/\1 tables; .* 0 refused, 0 wrong$", outcome.stdout, re.MULTILINE)
