"""Set up `.venv` with nothing but Python, then run the demo or the tests, or build the docs.

python run.py demo
python run.py docs
python run.py test [pytest options]
python run.py test -m slow
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

# Compiling uses one core, so two test processes nearly halve the time.
TEST_COMMAND = "pytest", "-n", "2", "--dist", "worksteal", "-m", "not slow"
JOBS = {
    "demo": ("plot", "skpathica"),
    "docs": ("docs", "sphinx", "--fail-on-warning", "--quiet", "docs", "build/manual"),
    "test": ("test", *TEST_COMMAND),
}

if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
    sys.exit(__doc__)
extra, *command = JOBS[sys.argv[1]]
root = Path(__file__).resolve().parent
python = root / ".venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
if not (root / ".venv").exists():
    venv.create(root / ".venv", with_pip=True, symlinks=os.name != "nt")
subprocess.run([python, "-m", "pip", "install", "-q", "-e", f".[{extra}]"], cwd=root, check=True)
if extra == "test":  # idle BLAS threads would spin against the other process
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.exit(subprocess.run([python, "-m", *command, *sys.argv[2:]], cwd=root).returncode)
