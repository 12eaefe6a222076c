"""Running Python code in a fresh process."""

import os
import subprocess
import sys


def start(code, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.Popen([sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE, text=True)


def output_of(process):
    text, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return text
