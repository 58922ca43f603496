"""Keeps a driver alive in a child process: python worker.py DRIVER.py SCRATCH_FOLDER

Each line of standard input is a request in JSON, and is answered by one line. The method "open" makes the script's
`Driver`, and any other is a method of that object.
"""

from __future__ import annotations

import faulthandler
import json
import os
import runpy
import shutil
import sys
import traceback
from typing import Any


def serve(script: str) -> None:
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # Engines print to standard output.
    print("\nready", file=replies, flush=True)
    names: dict[str, Any] = {}
    driver = None
    for request in map(json.loads, requests):
        # This ends a hung engine even if the parent is gone, and even if the engine holds the interpreter's lock.
        faulthandler.dump_traceback_later(request["timeout"] + 5, exit=True)
        reply: dict[str, Any] = {"result": None}
        try:
            names = names or runpy.run_path(script)
            if request["method"] == "open":
                driver = names["Driver"](**request["arguments"])
            else:
                reply["result"] = getattr(driver, request["method"])(**request["arguments"])
        except SystemExit as error:
            reply = {"usage": str(error)}
        except Exception as error:  # noqa: BLE001  (The parent reports it.)
            words = "".join(traceback.format_exception_only(type(error), error)).strip()
            reply = {"error" if names else "missing": words}
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _, driver_script, scratch = sys.argv
    serve(driver_script)
    shutil.rmtree(scratch, ignore_errors=True)  # The requests end only if the parent was killed and cannot tidy up.
