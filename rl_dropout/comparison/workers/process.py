"""A worker process: jobs come on stdin, and progress and outcomes leave on stdout.

The end of stdin means stop, so a worker saves and exits however its parent ends.
"""

import contextlib
import io
import os
import pickle
import queue
import sys
import threading
import time

from rl_dropout.resources import collect_rarely

GRACE_SECONDS = 15  # For a worker to save, once it has been told to stop.


def main() -> None:
    # The user's code may read and print as it likes: the pipes are moved out of its way.
    requests, replies = os.fdopen(os.dup(0), "rb", buffering=0), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    parent_is_gone = threading.Event()

    def listen() -> None:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            reader = io.BufferedReader(requests)
            while True:
                jobs.put(pickle.load(reader))
        parent_is_gone.set()
        jobs.put(None)
        time.sleep(GRACE_SECONDS)
        os._exit(1)  # Its environment hangs.

    def reply(message: object) -> None:
        with contextlib.suppress(OSError):  # On Windows a closed pipe is no BrokenPipeError.
            pickle.dump(message, replies)
            replies.flush()

    def report(share: float) -> bool:
        reply(share)
        return parent_is_gone.is_set()

    collect_rarely()
    threading.Thread(target=listen, daemon=True).start()
    from rl_dropout.comparison.workers.jobs import carry_out_packed
    from rl_dropout.storage.run_folder import Failure

    while (payload := jobs.get()) and not parent_is_gone.is_set():
        try:
            for _ in carry_out_packed(payload, None, report):
                pass
            reply(None)
        except (Exception, SystemExit) as error:
            reply(Failure.of(error))
        except KeyboardInterrupt:
            break
    sys.stdout.flush()
    os._exit(0)  # Threads that the user's code left running must not keep a worker alive.


if __name__ == "__main__":
    main()
