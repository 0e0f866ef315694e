"""The benchmarks of a worker as a service: profiled, restarted, shared and sized."""

import subprocess
import time

from harness import BUILD, Cluster, Figure, Plan, Round, cluster, run_json, wall_seconds


def quietly(running: Cluster, *words: object) -> float:
    """Runs a command, and returns the time that it took."""
    began = time.monotonic()
    subprocess.run(running.command(*words), check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def profiler_cost(plan: Plan) -> list[Figure]:
    """The worker's CPU with the profiler at 100 Hz and without, in the order off, on, on, off."""
    with cluster(plan) as running:

        def load() -> float:
            return running.bench(plan.size(1), 128, 2000)["cpu_seconds"]

        def one_round() -> Round:
            off = load()
            quietly(running, "profile", "start", "--options", "event=cpu,interval=10ms")
            on = load() + load()
            stop = quietly(running, "profile", "stop")
            return {("worker CPU, profiled", "x unprofiled"): on / (off + load()), ("profile stop", "s"): stop}

        return plan.repeat(one_round)


def fill(running: Cluster, plan: Plan, name: str, size: int, maps: int, partitions: int) -> int:
    """Writes and keeps a shuffle of lines that do not compress. Returns a writer's peak resident bytes."""
    lines = plan.scratch / "lines"
    script = f"head -c {size // maps * 3 // 4} /dev/urandom | base64 --wrap 999 >$0"
    subprocess.run(["sh", "-c", script, lines], check=True)
    quietly(running, "create", name, "--maps", maps, "--partitions", partitions)
    peak = 0
    for index in range(maps):
        command = ["time", "--format=%M", *running.command("write", name, "--map", index, lines)]
        peak = max(peak, int(subprocess.run(command, check=True, stderr=subprocess.PIPE).stderr) * 1024)
    lines.unlink()
    return peak


def restart(plan: Plan) -> list[Figure]:
    """From kill -9 to a partition read, on a worker that holds 20 GiB."""
    with cluster(plan) as running:
        fill(running, plan, "held/0", plan.size(20), 80, 2000)
        worker = running.workers[0]

        def one_round() -> Round:
            worker.process.kill()
            worker.process.wait()
            worker.start()
            read = quietly(running, "read", "held/0", "--partition", 1000)
            return {("restart with 20 GiB, to a partition read", "s"): worker.start_seconds + read}

        return plan.repeat(one_round)


def fairness(plan: Plan) -> list[Figure]:
    """A light application's speed beside one that saturates the worker."""
    with cluster(plan, settings=["worker.memory=128MiB"]) as running:

        def light() -> float:
            command = running.command("bench", "--bytes", "64MiB", "--maps", 4, "--partitions", 50, "--json")
            return sum(wall_seconds(run_json(*command)) for _ in range(3))

        def one_round() -> Round:
            alone = light()
            command = running.command(
                "bench", "--bytes", "1TiB", "--maps", 1000, "--partitions", 200, "--codec", "none"
            )
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as heavy:
                time.sleep(0.5)
                beside = light()
                heavy.terminate()
            running.await_deletion()
            return {("a light application's speed beside a heavy one", "x alone"): alone / beside}

        return plan.repeat(one_round)


def planning(plan: Plan) -> list[Figure]:
    """What `croupier plan` says, over what is measured. Each size runs once."""
    figures = []
    for gibibytes, maps, partitions in ((0.4, 4, 400), (1.25, 8, 1250), (4, 16, 4000)):
        size = plan.size(gibibytes)
        job = ["--shuffle-bytes", f"{size}B", "--maps", maps, "--partitions", partitions]
        said = run_json(BUILD / "bin/croupier", "plan", *job, "--json")
        with cluster(plan, settings=[f"worker.memory={said['worker_memory_bytes']}B"]) as running:
            idle = fill(running, plan, "idle/0", 1, 1, 1)
            writer = fill(running, plan, "job/0", size, maps, partitions) - idle
            worker = running.workers[0]
            resident = worker.counter("status", "VmHWM") * 1024
            worker.stop()
            disk = sum(segment.stat().st_size for segment in worker.segments())
        for name, key, measured in (
            ("worker memory", "worker_resident_bytes", resident),
            ("disk", "worker_disk_bytes", disk),
            ("client memory", "client_bytes_per_writer", writer),
        ):
            figures.append(Figure(f"plan's {name}, {gibibytes} GiB", "x measured", [said[key] / measured]))
    return figures
