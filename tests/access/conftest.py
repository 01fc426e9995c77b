import uuid

import pytest

from memoryd_server.engine.keys import Keys
from memoryd_server.model.keys import Role
from support.operating import serving


class Site:
    """A server with keys."""

    def __init__(self, server, tenant):
        self.server, self.keyless = server, tenant
        self.keys = Keys(server.engine.store)
        _, self.root = self.keys.create(Role.admin, None, (), "root")

    def owner(self):
        """A new tenant, called with a key for everything."""
        return self.keyless(uuid.uuid4().hex).with_key(self.root)

    def limited(self, api, role="write", scopes=(), tenants=None):
        key, token = self.keys.create(Role[role], tenants or [api.tenant], scopes, "")
        limited = api.with_key(token)
        limited.key, limited.token = key, token
        return limited


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("data")) as running:
        yield Site(*running)


@pytest.fixture
def owner(site):
    return site.owner()
