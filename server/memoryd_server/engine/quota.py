"""How much one tenant may store."""

from memoryd.v1 import error_pb2
from memoryd_server import limits
from memoryd_server.errors import Failure
from memoryd_server.ports.store import Writer

# So many times the quota.
_CEILING = 2


class Quota:
    def __init__(self, mib: int) -> None:
        self._mib = mib

    def check(self, stored_bytes: int) -> None:
        if stored_bytes > self._mib * limits.MIB:
            raise Failure(
                error_pb2.ERROR_REASON_QUOTA_EXCEEDED,
                f"the tenant would be over its quota of {self._mib:,} MiB. Erase something, or "
                "raise --tenant-quota-mib. Its change log and receipts count too, for 7 days.",
            )

    def check_write(self, writer: Writer) -> None:
        """One that makes room is let through, even if it does not make enough.

        One that changes nothing is not, since it would leave a receipt.
        """
        if writer.grown >= 0:
            self.check(writer.stored_bytes())

    def check_ceiling(self, writer: Writer) -> None:
        """For any call. A touch, or a delete that finds nothing, still logs or keeps a receipt."""
        if writer.grown >= 0:
            self.check(writer.stored_bytes() // _CEILING)
