import numpy as np
import pytest

from memoryd import FailedPreconditionError, InvalidArgumentError, Memory


@pytest.fixture
def saved(client, tmp_path):
    """A snapshot of several chunks."""
    vectors = np.random.default_rng(0).random((200, 4096), "f4")
    client.upsert(Memory(id=str(n), vector=vector) for n, vector in enumerate(vectors))
    client.save_snapshot(tmp_path / "saved")
    return tmp_path / "saved"


def test_a_snapshot_restores_into_another_tenant(client, tenant, saved):
    other = client.with_options(tenant=f"{tenant}-copy")
    steps = []
    restored = other.restore_snapshot(saved, progress=lambda *step: steps.append(step))
    assert restored.memory_count == other.count() == 200
    assert steps[-1] == (saved.stat().st_size,) * 2
    assert other.get("7", with_vectors=True).vector == client.get("7", with_vectors=True).vector


def test_a_tenant_with_data_is_replaced_only_when_asked(client, saved):
    client.add("newer")
    with pytest.raises(FailedPreconditionError):
        client.restore_snapshot(saved)
    assert client.count() == 201
    client.restore_snapshot(saved, replace=True)
    assert client.count() == 200


@pytest.mark.parametrize("kept", [0, -1])
def test_a_truncated_snapshot_is_refused(client, saved, kept):
    saved.write_bytes(saved.read_bytes()[:kept])
    with pytest.raises(InvalidArgumentError) as raised:
        client.restore_snapshot(saved, replace=True)
    assert (raised.value.reason, client.count()) == ("INVALID_SNAPSHOT", 200)


def test_an_interrupted_save_leaves_the_old_file_and_nothing_else(client, saved):
    def interrupt(done, total):
        raise KeyboardInterrupt

    before = saved.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        client.save_snapshot(saved, progress=interrupt)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == before
