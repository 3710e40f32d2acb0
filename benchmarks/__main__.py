"""`python -m benchmarks NAME...`: print each figure with its target and a verdict."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    cluster,
    csv_load,
    deletes,
    draft_v4,
    latency,
    metadata,
    remote,
    spatial_join,
    spatial_window,
    variant,
    vectors,
    writes,
)
from benchmarks.figures import SCALE, Benchmark

# A module of benchmarks has a BENCHMARKS: functions from an empty folder to their figures.
_BENCHMARKS: dict[str, Benchmark] = {
    **metadata.BENCHMARKS,
    **deletes.BENCHMARKS,
    **vectors.BENCHMARKS,
    **latency.BENCHMARKS,
    **writes.BENCHMARKS,
    **draft_v4.BENCHMARKS,
    **csv_load.BENCHMARKS,
    **variant.BENCHMARKS,
    **spatial_join.BENCHMARKS,
    **spatial_window.BENCHMARKS,
    **remote.BENCHMARKS,
    **cluster.BENCHMARKS,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        epilog="\n".join(f"{name:18}{run.__doc__}" for name, run in _BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="+", choices=[*_BENCHMARKS, "all"], metavar="NAME")
    parser.add_argument("--scale", type=float, default=1, help="of the write benchmarks' sizes")
    parser.add_argument("--tables", default="", help="TPC-DS as `nunatak-tpcds load` leaves it")
    parser.add_argument("--queries", default="", help="of TPC-DS, such as 3,7")
    arguments = parser.parse_args()
    os.environ |= {remote.TABLES: arguments.tables, remote.QUERIES: arguments.queries}
    names, os.environ[SCALE] = arguments.names, str(arguments.scale)
    missed = False
    local = [name for name in _BENCHMARKS if name not in remote.BENCHMARKS | cluster.BENCHMARKS]
    for name in local if "all" in names else names:
        print(name, flush=True)
        with tempfile.TemporaryDirectory(prefix="nunatak-benchmark-") as folder:
            for figure in _BENCHMARKS[name](Path(folder)):
                print(f"  {figure}", flush=True)
                missed |= not figure.is_met
    return int(missed)


sys.exit(main())
