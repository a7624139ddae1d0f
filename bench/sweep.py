"""Times single ops in several shapes beside eager PyTorch, and lists the worst ratios first."""

import argparse
import sys

import duel
import timing
from report import Row, Table, summary

ENGINES = ["pb", "eager"]
PACES = {"cpu": timing.Pace(0.03, 0.001), "cuda": timing.Pace(0.008, 0.001)}


def main() -> int:
    parser = argparse.ArgumentParser(description="Times single ops beside eager PyTorch.")
    arguments = duel.parse_arguments(parser, "sweep_workloads", rounds=2)
    rows = []
    for row in duel.hold("sweep_workloads", ENGINES, PACES[arguments.device], arguments):
        rows.append(row)
        ratio = row.ratios["pb"]
        news = f"{row.case.workload}: {ratio:.2f}" if ratio else "\n".join(row.complaints())
        print(f"{len(rows)}/{len(arguments.workloads)} {news}", file=sys.stderr, flush=True)
    table = Table(Row.titles(ENGINES), arguments, max(map(len, arguments.workloads)))
    for row in sorted(rows, key=lambda row: row.ratios["pb"] or 0):
        table.add(row.cells(ENGINES), row.as_json())
    print(summary(rows))
    return any(row.complaints() for row in rows)


if __name__ == "__main__":
    sys.exit(main())
