"""The benchmark of the Spark plugin. tests/spark/Benchmark.java runs the jobs."""

import subprocess
from collections import defaultdict

from harness import ROOT, Figure, Plan


def against_spark(plan: Plan) -> list[Figure]:
    """A job's wall time beside that with Spark's own shuffle."""
    command = [str(ROOT / "tests/spark/run"), "--benchmark", str(plan.rounds), str(plan.scale)]
    values: dict[tuple[str, str], list[float]] = defaultdict(list)
    for line in subprocess.check_output(command, text=True).splitlines():
        maps, partitions, theirs, ours = line.split()
        values[f"Spark's wall time, {maps} x {partitions}", "x its own shuffle"].append(float(ours) / float(theirs))
        values[f"Spark with its own shuffle, {maps} x {partitions}", "s"].append(float(theirs))
    return [Figure(name, unit, rounds) for (name, unit), rounds in values.items()]
