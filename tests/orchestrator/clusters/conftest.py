import pytest

from tests.support import slurm as slurm_server


@pytest.fixture
def slurm():
    if not slurm_server.is_possible():
        pytest.skip("a one-node Slurm needs root, munge, slurmctld and slurmd")
    server = slurm_server.Slurm()
    yield server
    server.remove()
