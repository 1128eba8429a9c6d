"""The command, run as a user runs it."""

import subprocess
import sys

SUREFIT = [sys.executable, "-m", "surefit"]


def run_surefit(*arguments, **options):
    return subprocess.run([*SUREFIT, *arguments], capture_output=True, encoding="utf-8", check=False, **options)
