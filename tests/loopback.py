"""The life cycle that the tests' HTTP servers share."""

import threading


class LoopbackServer:
    """Serves `self._http` in a thread for the length of a `with` block."""

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
