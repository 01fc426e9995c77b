"""Gives a tenant memories that were written long ago, so that no test waits for time to pass."""

import io
import time

from memoryd.v1.snapshot_service_pb2 import SnapshotBlock
from memoryd_conformance.api import at, memory
from memoryd_server.engine import snapshot_file

DAY = 24 * 3600


def days(count):
    return {"seconds": int(count * DAY)}


def aged(id, age_in_days, **fields):
    then = at(time.time() - age_in_days * DAY)
    return memory(id, **{"create_time": then, "update_time": then, "version": 1, **fields})


def inherit(api, *memories):
    """Only a restore takes an update_time from its caller."""
    file = io.BytesIO()
    snapshot_file.write(file, [SnapshotBlock(space={"name": "default"}, memories=memories)])
    api.restore(file.getvalue(), replace=True)
