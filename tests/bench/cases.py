"""The benchmarks. Each runs its contenders in turns, and reports ratios within a round."""

from collections.abc import Callable

from harness import GIB, Figure, Plan, cluster, relay, wall_seconds

Round = dict[tuple[str, str], float]


def against_relay(plan: Plan) -> list[Figure]:
    """The worker's CPU, and the throughput, beside the bare relay's."""
    size = plan.size(2)
    with cluster(plan) as running:

        def one_round() -> Round:
            figures: Round = {}
            for maps, partitions in ((16, 200), (256, 2000), (400, 20000)):
                limit, ours = relay(plan, size), running.bench(size, maps, partitions)
                shape = f"{maps} x {partitions}"
                figures[f"worker CPU, {shape}", "x relay"] = ours["cpu_seconds"] / limit["cpu_seconds"]
                figures[f"throughput, {shape}", "x relay"] = wall_seconds(limit) / wall_seconds(ours)
            figures["relay CPU", "s/GiB"] = limit["cpu_seconds"] / size * GIB
            return figures

        return plan.repeat(one_round)


CASES: dict[str, Callable[[Plan], list[Figure]]] = {
    "relay": against_relay,
}
