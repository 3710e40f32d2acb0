"""Check generated queries against DuckDB: `PYTHONPATH=tests python -m fuzz --count 1000`."""

import argparse
import sys
from collections import Counter

from fuzz.campaign import run, run_on_cluster
from fuzz.judge import FAULTS, Outcome
from fuzz.shrink import shrink


def main() -> int:
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first query's number")
    parser.add_argument("--count", type=int, default=50_000)
    parser.add_argument("--every-switch", action="store_true", help="switch off each rule in turn")
    parser.add_argument("--once", action="store_true", help="run each query one way only")
    parser.add_argument("--cluster", action="store_true", help="locally, and then in fragments")
    parser.add_argument("--faults", type=int, default=8, help="stop after so many")
    parser.add_argument("--shrink", type=float, default=20, help="CPU seconds for each failure")
    parser.add_argument(
        "--show",
        nargs="*",
        default=[],
        choices=[outcome.name for outcome in Outcome],
        help="other outcomes to shrink and print, besides the faults",
    )
    options = parser.parse_args()
    counts: Counter[Outcome] = Counter()
    with_rows = 0
    numbers = range(options.start, options.start + options.count)
    cases = run(numbers, options.every_switch, options.once)
    try:
        for number, case, judge in run_on_cluster(numbers) if options.cluster else cases:
            outcome, detail = case.verdict.outcome, case.verdict.detail
            counts[outcome] += 1
            if outcome in FAULTS or outcome.name in options.show:
                small = shrink(case, judge, options.shrink)
                print(f"# Query {number}\n{small.reproduction()}", flush=True)
            elif outcome is Outcome.SAME:
                with_rows += bool(detail)
            else:
                print(f"{number}: {outcome.value}: {detail[:150]!r}", file=sys.stderr)
            if sum(counts[fault] for fault in FAULTS) >= options.faults:
                break
    finally:
        print(f"{counts.total()} queries from number {options.start}")
        for outcome in Outcome:
            print(f"{counts[outcome]:8} {outcome.value}")
        print(f"{with_rows} of the same answers had rows")
    return int(any(counts[outcome] for outcome in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
