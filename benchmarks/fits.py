"""Time latentscore's fits beside those of its peers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from benchmarks import datasets, report
from benchmarks.adapters import OURS, TOOLS
from benchmarks.measure import Failed, Skipped


@dataclass(frozen=True)
class Workload:
    make_job: Callable
    # Times faster than the fastest peer that fits the same model.
    target: float
    peers: tuple = ()
    slow_peers: tuple = ()
    recorded_seconds: dict = field(default_factory=dict)
    # Another way to meet the target: times faster than TAM's plain 2PL on the same answers.
    plain_2pl_target: float | None = None


def workloads(data):
    binary, ordinal = ("theta-irt", "pypi-mirt", "TAM"), ("pypi-mirt", "TAM")
    mirt = ("r-mirt",)
    return {
        "2pl-2000x24": Workload(lambda: datasets.two_pl(2000, 24), 8, binary + mirt),
        "2pl-100000x50": Workload(lambda: datasets.two_pl(100_000, 50), 60, binary, mirt),
        "2pl-20000x100-missing": Workload(
            lambda: datasets.two_pl(20_000, 100, missing=0.3), 5, binary, mirt
        ),
        "3pl-5000x40": Workload(lambda: datasets.three_pl(5000, 40), 3, binary[:2], mirt),
        "3pl-100000x50": Workload(lambda: datasets.three_pl(100_000, 50), 4, binary[:2], mirt),
        "nominal-icar": Workload(lambda: datasets.icar(data), 30, ("pypi-mirt", *mirt)),
        "pcm-2000x25": Workload(lambda: datasets.partial_credit(2000, 25, 4), 24, ordinal + mirt),
        "pcm-100000x30": Workload(
            lambda: datasets.partial_credit(100_000, 30, 5), 300, ordinal, mirt
        ),
        "ers-2000x25": Workload(
            lambda: datasets.partial_credit(2000, 25, 4, ers=True), 200, ("TAM",), mirt
        ),
        "mixed-2000x25": Workload(lambda: datasets.two_classes(2000, 25), 100, mirt),
        "bfi": Workload(lambda: datasets.bfi(data), 15, ("TAM",), mirt),
        "mnlfa-500x12": Workload(
            lambda: datasets.known_dif(500, 12), 500, recorded_seconds={"mnlfa 0.3-4": 12}
        ),
        "mnlfa-2000x24": Workload(
            lambda: datasets.known_dif(2000, 24),
            1500,
            recorded_seconds={"mnlfa 0.3-4": 91},
            plain_2pl_target=3,
        ),
        "search-500x12": Workload(
            lambda: datasets.unknown_dif(500, 12), 500, recorded_seconds={"regDIF 1.1.1": 501}
        ),
    }


def run_tool(name, tool, job, timeout):
    row = {"workload": name, "tool": tool}
    try:
        row |= TOOLS[tool](job, timeout)
    except (Skipped, Failed) as problem:
        row["note"] = f"{type(problem).__name__.lower()}: {problem}"
    else:
        row["note"] = "" if row["converged"] else "did not converge"
    print(name, tool, report.duration(row["seconds"]) if "seconds" in row else "", row["note"])
    return row


def compare(name, workload, args):
    try:
        job = workload.make_job()
    except FileNotFoundError as error:
        return [{"workload": name, "note": f"skipped: no {error.filename}"}]
    chosen = (OURS, *workload.peers, *(workload.slow_peers if args.slow_peers else ()))
    rows = [run_tool(name, tool, job, args.timeout) for tool in chosen if tool in args.tools]
    rows += [
        {"workload": name, "tool": tool, "seconds": seconds, "note": "recorded time"}
        for tool, seconds in workload.recorded_seconds.items()
    ]
    ours = next((row for row in rows if row["tool"] == OURS and "seconds" in row), None)
    peers = [row for row in rows if row["tool"] != OURS and "seconds" in row]
    if ours and peers:
        for peer in peers:
            peer["ratio"] = peer["seconds"] / ours["seconds"]
        ours |= judge(ours, min(peer["seconds"] for peer in peers), workload.target)

    if workload.plain_2pl_target and "TAM" in args.tools:
        plain = run_tool(name, "TAM", replace(job, model="2pl", options={}), args.timeout)
        rows.append(plain | {"tool": "TAM, plain 2PL"})
        if ours and "seconds" in plain:
            rows[-1] |= judge(ours, plain["seconds"], workload.plain_2pl_target)
            rows[-1]["note"] = "either target suffices"
    return rows


def judge(ours, peer_seconds, target):
    ratio = peer_seconds / ours["seconds"]
    met = ratio >= target and ours["converged"]
    return {"ratio": ratio, "target": target, "result": report.verdict(met)}


COLUMNS = {
    "workload": str,
    "tool": str,
    "version": str,
    "seconds": "{:.4g}".format,
    "ratio": "{:,.1f}×".format,
    "target": "{:,.0f}×".format,
    "result": str,
    "peak_mib": "{:,.0f}".format,
    "loglik": "{:.2f}".format,
    "note": str,
}


def main():
    parser = report.make_parser(__doc__, list(workloads(data=None)))
    parser.add_argument("--tools", nargs="+", choices=list(TOOLS), default=list(TOOLS))
    parser.add_argument("--slow-peers", action="store_true", help="add R mirt's longest runs")
    args = parser.parse_args()
    known = workloads(args.data)
    rows = [row for name in args.only for row in compare(name, known[name], args)]
    report.publish(rows, COLUMNS, args.output / "fits")
    print("ratio: a peer's time over latentscore's; on latentscore's row, the fastest peer's.")


if __name__ == "__main__":
    main()
