"""A hook that tests can watch and steer."""

from memoryd_server.ports.hook import Hook, Refusal

ENTRY_POINTS = "[memoryd.hooks]\nspy = support.hooks:Spy\n"


class Spy(Hook):
    """Refuses any request that holds the word "forbidden", and fails at the steps in `broken`."""

    latest = None

    def __init__(self, settings):
        self.seen, self.broken = [], set()
        Spy.latest = self

    def _step(self, name, request=""):
        if name in self.broken:
            raise RuntimeError("password=hunter2")
        if "forbidden" in str(request):
            raise Refusal("that word is not allowed")

    def before(self, operation):
        self.seen.append(("before", operation.method))
        self._step("before", operation.request)

    def receiving(self, operation, request):
        self._step("receiving", request)

    def sending(self, operation, response):
        self._step("sending")

    def after(self, operation, outcome):
        self.seen.append((outcome.code, operation.method))
        self._step("after")
