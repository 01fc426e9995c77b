from memoryd_conformance.suite import *  # noqa: F403
