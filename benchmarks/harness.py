"""Run each contender in a process of its own, in turn, and compare their times."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

INPUTS = Path(__file__).parent / "inputs"


def peak_megabytes():
    """This process's peak resident memory, or None where the system does not tell."""
    status = Path("/proc/self/status")  # Unlike getrusage, it does not start from the parent's peak.
    if not status.exists():
        return None
    return next(int(line.split()[1]) / 1024 for line in status.read_text().splitlines() if line.startswith("VmHWM"))


def report(**results):
    """PiecesByPart a child's results to its parent."""
    print(json.dumps(results | {"peak": peak_megabytes()}))


def in_turn(script, contenders, rounds):
    """Run `script --child ARGUMENTS` for each contender, round after round, so that noise falls on all alike."""
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, arguments in contenders.items():
            command = [sys.executable, script, "--child", *map(str, arguments)]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{name} failed:\n{done.stderr}")
            results[name].append(json.loads(done.stdout.splitlines()[-1]))
    return results


def median(runs, key):
    """Over all processes, and all repeats within each."""
    return statistics.median(
        value for run in runs for value in (run[key] if isinstance(run[key], list) else [run[key]])
    )


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
