"""Time every public call beside its peers, and rank the calls by the gap."""

import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from numba.core import event

from benchmarks import measure, report
from benchmarks.surface import peers
from benchmarks.surface.calls import CALLS, Subject, calls_for, without_a_case
from benchmarks.surface.workloads import MODELS, SHAPES, SIZES, jobs, without_a_workload
from latentscore.exceptions import InputError

TARGET_RATIO = 2
# Ten times the people may cost ten times as much; the rest allows for noise and the caches.
MOST_GROWTH = 15
# A peer cut off, or this many times slower, at the usual size is spared the larger ones.
FAR_BEHIND = 8
FORMATS = {
    "call": str,
    "workload": str,
    "size": str,
    "seconds": report.duration,
    "fastest peer": str,
    "peer seconds": report.duration,
    "cut off": lambda was_cut: "more than" if was_cut else "",
    "ratio": "{:.1f}×".format,
    "peak MiB": "{:.1f}".format,
    "time growth": "{:.1f}×".format,
    "memory growth": "{:.1f}×".format,
    "verdict": str,
}
LONG_SECONDS = 1
SUMMARY_FORMATS = {
    "call": str,
    "cases": str,
    "at 2× or more": str,
    "median ratio": FORMATS["ratio"],
    "lowest": FORMATS["ratio"],
    "median time": report.duration,
    "longest": report.duration,
    "on": str,
    "most growth": FORMATS["ratio"],
}


def peak_mib(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def seconds_of(call, subject, clock):
    """Timed anew if the call had to compile or load code, or to make its input."""
    before = len(vars(subject)), len(sys.modules)
    with event.install_recorder("numba:compiler_lock") as compiler:
        seconds = measure.quickest(call, clock)
    is_first_use = compiler.buffer or before != (len(vars(subject)), len(sys.modules))
    return measure.quickest(call, clock) if is_first_use else seconds


def time_ours(subject, cases, arguments, size):
    clock, rows = time.process_time if arguments.cpu_time else time.perf_counter, {}
    for name, case in cases.items():
        if name not in arguments.calls:
            continue
        call = partial(case, subject)
        try:
            rows[name] = {"seconds": seconds_of(call, subject, clock)}
        except InputError as error:
            rows[name] = {"verdict": f"refused: {str(error)[:60]}…"}
            continue
        if arguments.memory and size in ("usual", "tenfold"):
            rows[name]["peak MiB"] = peak_mib(call)
    return rows


def add_peers(rows, job, rivals, beaten):
    """Time each (peer, call) that is not `beaten`, and return those that are far behind."""
    limits = {name: peers.limit(row["seconds"]) for name, row in rows.items() if "seconds" in row}
    far_behind = set()
    for rival in rivals:
        wanted = {
            peer: {name: limit for name, limit in limits.items() if (peer, name) not in beaten}
            for peer in rival.names
        }
        for peer, times in rival(job, wanted).items():
            for name, seconds in times.items():
                row, counted = rows[name], min(seconds, limits[name])
                if seconds >= min(limits[name], FAR_BEHIND * row["seconds"]):
                    far_behind.add((peer, name))
                if counted < row.get("peer seconds", float("inf")):
                    row["cut off"], row["ratio"] = seconds >= limits[name], counted / row["seconds"]
                    row["fastest peer"], row["peer seconds"] = peer, counted
    return far_behind


def add_growth(usual, tenfold):
    for name, row in tenfold.items():
        if "seconds" in row and "seconds" in usual[name]:
            row["time growth"] = row["seconds"] / usual[name]["seconds"]
            if "peak MiB" in row:
                row["memory growth"] = row["peak MiB"] / usual[name]["peak MiB"]


def judged(row):
    if row.keys() & {"ratio", "time growth"}:
        growth = max(row.get("time growth", 0), row.get("memory growth", 0))
        met = row.get("ratio", TARGET_RATIO) >= TARGET_RATIO and growth <= MOST_GROWTH
        return row | {"verdict": report.verdict(met)}
    return row


def run_workload(workload, folder, rivals, arguments):
    by_size, beaten = {}, set()
    for size, job in jobs(workload, arguments.sizes):
        print(time.strftime("%X"), workload, size, file=sys.stderr)
        subject = Subject(job, folder, 1 if arguments.cpu_time else None)
        by_size[size] = time_ours(subject, calls_for(workload, job, size), arguments, size)
        far_behind = add_peers(by_size[size], job, rivals, beaten)
        if size == "usual":
            beaten = far_behind
    if {"usual", "tenfold"} <= by_size.keys():
        add_growth(by_size["usual"], by_size["tenfold"])
    return [
        judged({"call": name, "workload": workload, "size": size} | row)
        for size, rows in by_size.items()
        for name, row in rows.items()
    ]


def rank(row):
    return row.get("verdict") != "MISSED", row.get("ratio", float("inf")), -row.get("seconds", 0)


def summary(rows):
    """A row for each call that has a peer or can take long, and one for all calls."""
    table = pd.DataFrame(rows).reindex(columns=list(FORMATS)).dropna(subset="seconds")
    groups = [
        (call, own)
        for call, own in table.groupby("call", sort=False)
        if own["ratio"].notna().any() or own["seconds"].max() > LONG_SECONDS
    ]
    return [_summed_up(call, own) for call, own in [*groups, ("all calls", table)]]


def _summed_up(call, table):
    ratios, slowest = table["ratio"].dropna(), table.loc[table["seconds"].idxmax()]
    return {
        "call": call,
        "cases": len(table),
        "at 2× or more": f"{(ratios >= TARGET_RATIO).sum()} of {len(ratios)}" * bool(len(ratios)),
        "median ratio": ratios.median(),
        "lowest": ratios.min(),
        "median time": table["seconds"][table["size"] == "usual"].median(),
        "longest": slowest["seconds"],
        "on": f"{slowest['workload']} {slowest['size']}",
        "most growth": table["time growth"].max(),
    }


def main():
    parser = report.make_parser(__doc__, [*MODELS, *SHAPES])
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=CALLS, metavar="CALL")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["small", "usual", "tenfold"])
    parser.add_argument("--no-peers", action="store_true", help="time latentscore alone")
    parser.add_argument("--cpu-time", action="store_true", help="one thread, for a busy machine")
    parser.add_argument("--memory", action="store_true", help="trace it too, in thrice the time")
    arguments = parser.parse_args()
    if missing := without_a_case() + without_a_workload():
        sys.exit(f"benchmarks/surface has no case for {', '.join(missing)}")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        rivals = [] if arguments.no_peers else peers.available(folder, arguments.cpu_time)
        for workload in arguments.only:
            rows += run_workload(workload, folder, rivals, arguments)
    report.publish(sorted(rows, key=rank), FORMATS, arguments.output / "surface")
    report.publish(summary(rows), SUMMARY_FORMATS, arguments.output / "surface-summary")
    if untimed := set(arguments.calls) - {row["call"] for row in rows if "seconds" in row}:
        print(f"Not timed on these workloads: {', '.join(sorted(untimed))}")


if __name__ == "__main__":
    main()
