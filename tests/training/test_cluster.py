import pytest
from distributed import Client, LocalCluster

from edged.model.archive import load_archive
from tests.rig.processes import edged


@pytest.fixture(scope="module")
def cluster(stacker, fusion_models):
    """After the local models, since a LocalCluster sets thread limits in this process's environment."""
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local,
        Client(local) as client,
    ):
        yield client


def tasks_by_worker(client):
    return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_two_workers_give_the_same_stacker(tmp_path, cluster, caps, stacker):
    edged("train", caps, "-o", tmp_path / "m.edged", "--method", "stacker", "--scheduler", cluster.scheduler.address)
    assert load_archive(tmp_path / "m.edged").members == load_archive(stacker).members
    assert all(tasks_by_worker(cluster))


def test_two_workers_give_the_same_fusion_models(tmp_path, cluster, caps, blue_caps, fusion_models):
    before = sum(tasks_by_worker(cluster))
    edged("train", caps, blue_caps, "-o", tmp_path, "--size", 128, "--scheduler", cluster.scheduler.address)
    for name in ("caps.edged", "blue.edged"):
        assert load_archive(tmp_path / name).identity == load_archive(fusion_models / name).identity
    assert sum(tasks_by_worker(cluster)) > before
