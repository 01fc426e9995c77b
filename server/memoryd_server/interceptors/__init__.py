"""What happens around every call."""

from memoryd_server.interceptors.base import Chain
from memoryd_server.interceptors.errors import Errors
from memoryd_server.interceptors.observation import Observation
from memoryd_server.interceptors.retry import Retry
from memoryd_server.interceptors.tenant import Tenant


def standard(most_streams: int) -> Chain:
    """Outermost first."""
    return Chain([Observation(), Errors(), Tenant(most_streams), Retry()])
