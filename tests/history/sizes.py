"""Checks what a store counts towards quotas."""

from memoryd_server.stores import weights


def assert_weighed(store):
    """Tenants' sizes add up to the weight of all rows."""
    with store.read(""):
        sums = (
            store.compiler.run(lambda t=table, w=weight: t.select(w), ()).fetchall()
            for table, weight in weights.OF_ROW.items()
        )
        total = sum(weight for rows in sums for (weight,) in rows)
    assert store.totals().stored_bytes == total
