"""Times work that lies outside the usual models, beside PyTorch. See bench/README.md."""

import argparse
import sys

import duel
import timing
from report import Row, Table, summary

PEERS = {"cpu": ["eager"], "cuda": ["eager", "compile"]}


def main(workloads: str, what: str) -> int:
    parser = argparse.ArgumentParser(description=f"Times {what} beside PyTorch.")
    parser.add_argument("--quick", action="store_true", help="only beside eager PyTorch")
    arguments = duel.parse_arguments(parser, workloads, rounds=4)
    engines = ["pb", *PEERS[arguments.device][: 1 if arguments.quick else None]]
    table, rows = Table(Row.titles(engines), arguments), []
    for row in duel.hold(workloads, engines, timing.PACES[arguments.device], arguments):
        rows.append(row)
        table.add(row.cells(engines), row.as_json())
        for complaint in row.complaints():
            print(complaint, file=sys.stderr, flush=True)
    print(summary(rows))
    return any(row.complaints() for row in rows)


if __name__ == "__main__":
    sys.exit(main("everyday_workloads", "everyday work"))
