"""A long mixed load, and a quiet tenant beside a busy one. Other flags go to the server."""

from benchmarks.arena import Arena
from benchmarks.options import Parser, corpus_of, count
from benchmarks.report import reporting
from benchmarks.servers import memoryd_server
from benchmarks.soak import fairness, mixed, neighbours
from benchmarks.soak.heavy import LOADS

_WORK = {"mixed": mixed.measure, "fairness": fairness.measure, "neighbours": neighbours.measure}


def main() -> None:
    parser = Parser("benchmarks.soak", __doc__)
    parser.add_corpus(size=20_000)
    parser.add_json()
    parser.add("--work", nargs="+", choices=_WORK, default=list(_WORK), help="what to run")
    parser.add("--minutes", type=float, default=10, help="of the mixed load")
    parser.add("--clients", type=count(), default=64, help="of the mixed load")
    parser.add("--seconds", type=count(), default=20, help="of an import; half for a load")
    parser.add("--loads", nargs="+", choices=LOADS, default=list(LOADS), help="the heavy calls")
    parser.add("--scale", type=float, default=1, help="multiplies the heavy calls' sizes")
    options, flags = parser.parse_known_args()
    options.flags = flags
    if options.minutes <= 0 or options.size < options.clients:
        parser.error("--minutes must be above 0, and --size at least --clients")

    corpus = corpus_of(options)
    with reporting(options) as report:
        report.systems["memoryd"] = " ".join(["a server, over gRPC on loopback", *flags])
        for name in options.work:
            with Arena(options, report.systems) as arena:
                server = arena.enter_context(memoryd_server(arena.folder(), *flags))
                report.add(_WORK[name](arena, server, corpus))
    if any(figure.work == "errors" and figure.value for figure in report.figures):
        raise SystemExit("Some calls failed.")


if __name__ == "__main__":
    main()
