"""Sets graphlab up in .venv on first use, then runs it. It needs only Python 3.11 or newer.

python run.py demo          or any other graphlab command
python run.py test          further arguments go to pytest
python run.py notebooks     opens the course in JupyterLab
python run.py lint | reference | gallery | refresh | benchmarks
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PADDLE_INSTALLED = ("Lib" if os.name == "nt" else "lib/*") + "/site-packages/paddle"
NO_PADDLE = (
    "Paddle 3.3 has no build for this platform and Python, so nothing runs a Paddle program: "
    "the tests that do are skipped. Paddle's files still open and save."
)

# The settings make JupyterLab show the course's index as a page, and not as its source.
COURSE_INDEX = [
    "--LabApp.default_url=/lab/tree/README.md",
    f"--LabApp.app_settings_dir={ROOT / 'notebooks' / '.jupyter'}",
]
RUFF = [["ruff", "check", "."], ["ruff", "format", "--check", "."]]
# For each job: the extra that it needs, and the modules that it runs with their arguments.
JOBS = {
    "test": ("test", [["pytest", "-q", "-n", "auto", "--maxprocesses", "4", "--dist", "loadfile"]]),
    "lint": ("lint", [*RUFF, ["mypy"], ["scripts.check_imports"]]),
    "reference": ("", [["scripts.api_reference"]]),
    "notebooks": ("notebooks", [["jupyterlab", "notebooks", *COURSE_INDEX]]),
    "refresh": ("test", [["notebooks.refresh"]]),
    "gallery": ("paddle", [["gallery.build"]]),
    "benchmarks": ("bench", [["benchmarks"]]),
}


def install(extra):
    """Install graphlab with one extra, unless that was done for this pyproject.toml."""
    receipt = VENV / f"installed-{extra or 'base'}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if receipt.exists() and receipt.read_text() == wanted:
        return
    print(f"Setting up {VENV} ...", file=sys.stderr, flush=True)
    if not any(VENV.glob("installed-*")):
        venv.create(VENV, with_pip=True)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--editable", f".[{extra}]" if extra else "."], cwd=ROOT, check=True)
    receipt.write_text(wanted)


def main(job="--help", *arguments):
    if sys.version_info < (3, 11):  # noqa: UP036 - this file also runs where graphlab cannot
        sys.exit("graphlab needs Python 3.11 or newer.")
    extra, commands = JOBS.get(job, ("", [["graphlab", job]]))
    install(extra)
    if extra in ("test", "paddle", "bench") and not any(VENV.glob(PADDLE_INSTALLED)):
        print(NO_PADDLE, file=sys.stderr, flush=True)
    for command in commands:
        folder = ROOT if job in JOBS else None
        subprocess.run([PYTHON, "-m", *command, *arguments], cwd=folder, check=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
    except KeyboardInterrupt:
        sys.exit(130)
