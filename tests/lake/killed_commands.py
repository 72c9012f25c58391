"""Forks a command, which kills itself just before its Nth change to a file or an object.

It reads `[ARGUMENTS, N]`, and answers "killed", or how many changes the command made, or -1 if it failed. It is a
program of its own because it must stay warm without ever having used obstore, which cannot be forked.
"""

import itertools
import json
import os
import signal
import sys
import traceback

import semlake.lake.storage.bucket
import semlake.lake.transfer
import semlake.lake.withdrawal  # noqa: F401
from semlake.cli import app
from semlake.flows.tables import build
from semlake.lake.storage.client import Client


def run(arguments, nth):
    changes, send = itertools.count(1), Client._send

    def before_change():
        if next(changes) == nth:
            os.kill(os.getpid(), signal.SIGKILL)

    def counted_send(client, action, *rest, **options):
        if action not in ("read", "list"):
            before_change()
        return send(client, action, *rest, **options)

    Client._send = counted_send
    sys.addaudithook(lambda event, _: before_change() if event in ("os.rename", "os.remove") else None)
    if arguments[0] == "remove":  # killed builds have tests of their own, and dbt takes seconds to start
        build.build = lambda *_: 0
    os.dup2(2, 1)
    app(arguments, standalone_mode=False)
    return next(changes) - 1


def main():
    for line in sys.stdin:
        reading, writing = os.pipe()
        if not (pid := os.fork()):
            try:
                os.write(writing, str(run(*json.loads(line))).encode())
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        os.close(writing)
        is_killed = os.WIFSIGNALED(os.waitpid(pid, 0)[1])
        with os.fdopen(reading) as said:
            print(json.dumps("killed" if is_killed else int(said.read() or -1)), flush=True)


if __name__ == "__main__":
    main()
