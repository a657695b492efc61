"""A worker that owns some cards, and after a crash goes on as if nothing had happened.

Give each worker a folder with a copy of the trained ``features.meanfold``, and run it as
``python card_worker.py FOLDER``. It answers each line of JSON on its input with one line:

    {"id": "p17", "payment": {"time": "2024-03-14T09:30:00", ...}}
        gives the model's row
    {"id": "night 74", "trim": "2024-02-13", "labels": [{"time": ..., "fraud": 1, ...}]}
        trims the history, adds labels, and saves

Set ``trim`` to the time of the oldest payment that may yet come, less the longest window and delay.
Send a payment to the worker ``owner(card, n_workers)``, and labels to all. Send a request again if
its answer does not come. Needs pandas.
"""

import json
import os
import sys
import zlib
from pathlib import Path

import pandas as pd

import meanfold as mf


def owner(card, n_workers):
    """The number of a card's worker. Python's own ``hash`` of a text differs between processes."""
    return zlib.crc32(card.encode()) % n_workers


class Worker:
    def __init__(self, folder):
        """Load the last save, and replay what was logged after it."""
        self.path = Path(folder) / "features.meanfold"
        self.features = mf.load(self.path)
        self.log = (Path(folder) / "log.jsonl").open("a+b")
        self.log.seek(0)
        # A line that a crash cut off was never answered, so its request will come again.
        lines = [line for line in self.log if line.endswith(b"\n")]
        self.log.truncate(sum(map(len, lines)))
        requests = [json.loads(line) for line in lines]
        self.done = {request["id"] for request in requests}
        for request in requests[self.features.notes_.get("requests", 0) :]:
            self.learn(request)

    def answer(self, request):
        row = self.features.transform_one(request["payment"]) if "payment" in request else {}
        if request["id"] not in self.done:
            self.learn(request)  # This comes first, so that a refused request is never logged.
            self.log.write(json.dumps(request).encode() + b"\n")
            self.log.flush()
            os.fsync(self.log.fileno())
            self.done.add(request["id"])
        if "labels" in request:
            # The place in the log is saved with the features, so the two cannot disagree.
            self.features.notes_ = {"requests": len(self.done)}
            self.features.save(self.path)
        return row

    def learn(self, request):
        if "payment" in request:
            self.features.observe(request["payment"])
            return
        # Unlike labels, a trim may be repeated. So it comes first, in case the other is refused.
        self.features.trim(request["trim"])
        if request["labels"]:
            self.features.partial_fit(pd.DataFrame(request["labels"]), "fraud")


if __name__ == "__main__":
    worker = Worker(sys.argv[1])
    for line in sys.stdin:
        try:
            answer = worker.answer(json.loads(line))
        except mf.MeanfoldError as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)
