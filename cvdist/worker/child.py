"""The process in which isolated fits run. It reports each step, so its parent knows where it died."""

import faulthandler
import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from cvdist.worker.lifetime import die_with


def main(parent: int, channel: int, crash_log: int) -> None:
    die_with(parent)
    faulthandler.enable(crash_log, all_threads=False)
    connection = Connection(channel)
    sys.path[:] = connection.recv()
    from cvdist.worker.bench import Bench, pack_result

    def send(kind: str, content: object = None) -> None:
        connection.send((kind, pack_result(content)))  # packed, because the parent has none of the user's modules

    bench = Bench(connection.recv(), [])
    while True:
        try:
            parcels, batch = connection.recv()
        except EOFError:
            os._exit(0)
        bench.parcels += parcels
        with suppress(Exception):  # `run` reports it
            bench.desk()
        send("ready")
        send("reply", bench.run(batch, lambda outcome: send("outcome", outcome), lambda: send("shared work done")))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
