"""What happens around every call."""

from collections.abc import Sequence

from memoryd_server.engine.keys import Keyring
from memoryd_server.interceptors.access import Access
from memoryd_server.interceptors.base import Interceptor
from memoryd_server.interceptors.errors import Errors
from memoryd_server.interceptors.hooks import Hooks
from memoryd_server.interceptors.observation import Observation
from memoryd_server.interceptors.retry import Retry
from memoryd_server.interceptors.sentry import Sentry
from memoryd_server.interceptors.shares import Shares
from memoryd_server.metrics import Metrics
from memoryd_server.ports.hook import Hook
from memoryd_server.settings import Settings


def standard(
    settings: Settings, metrics: Metrics, sentry: Sentry, keyring: Keyring, hooks: Sequence[Hook]
) -> list[Interceptor]:
    """Outermost first."""
    shares = Shares(settings.tenant_rate, settings.tenant_concurrency)
    return [
        Observation(metrics),
        Errors(),
        sentry,
        Access(keyring),
        shares.admission,
        *([Hooks(hooks)] if hooks else []),
        Retry(),
        shares.turns,
    ]
