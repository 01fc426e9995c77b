"""What happens around every call."""

from collections.abc import Sequence

from memoryd_server.interceptors.base import Chain
from memoryd_server.interceptors.errors import Errors
from memoryd_server.interceptors.hooks import Hooks
from memoryd_server.interceptors.observation import Observation
from memoryd_server.interceptors.retry import Retry
from memoryd_server.interceptors.streams import Streams
from memoryd_server.interceptors.tenant import Tenant
from memoryd_server.ports.hook import Hook


def standard(hooks: Sequence[Hook] = ()) -> Chain:
    """Outermost first."""
    hooked = [Hooks(hooks)] if hooks else []
    return Chain([Observation(), Errors(), Tenant(), Streams(), *hooked, Retry()])
