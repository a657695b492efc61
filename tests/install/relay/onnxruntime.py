"""The real onnxruntime of another Python, for a Python that it has no wheel for yet.

`make test-newest` puts this folder on the path and names the other interpreter in
``MEANFOLD_TEST_ONNXRUNTIME``. Models are then made by the new Python and run by the old one.
"""

import atexit
import functools
import os
import pickle
import subprocess
from types import SimpleNamespace

SessionOptions = SimpleNamespace

_WORKER = """
import pickle, sys
import onnxruntime

while sys.stdin.buffer.peek(1):
    model, settings, names, inputs = pickle.load(sys.stdin.buffer)
    try:
        options = onnxruntime.SessionOptions()
        for name, value in settings.items():
            setattr(options, name, value)
        session = onnxruntime.InferenceSession(model, options)
        if inputs is None:
            answer = [
                [{"name": port.name, "type": port.type, "shape": port.shape} for port in ports]
                for ports in (session.get_inputs(), session.get_outputs())
            ]
        else:
            answer = session.run(names, inputs)
    except Exception as error:
        answer = RuntimeError(str(error))
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()
"""


class InferenceSession:
    def __init__(self, model, options=None):
        self._model, self._settings = model, vars(options or SessionOptions())
        self._inputs, self._outputs = _ask(model, self._settings, None, None)

    def get_inputs(self):
        return [SimpleNamespace(**port) for port in self._inputs]

    def get_outputs(self):
        return [SimpleNamespace(**port) for port in self._outputs]

    def run(self, names, inputs):
        return _ask(self._model, self._settings, names, inputs)


def _ask(*request):
    worker = _worker()
    worker.stdin.write(pickle.dumps(request, protocol=5))
    worker.stdin.flush()
    answer = pickle.load(worker.stdout)
    if isinstance(answer, Exception):
        raise answer
    return answer


@functools.cache
def _worker():
    # -I makes it ignore PYTHONPATH, on which it would find this file again.
    command = [os.environ["MEANFOLD_TEST_ONNXRUNTIME"], "-I", "-c", _WORKER]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(worker.communicate)
    return worker
