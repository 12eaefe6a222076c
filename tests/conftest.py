import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public corpora and models, which the project does not ship."""
    folder = os.environ.get("RECURRA_SHARED")
    if not folder or not Path(folder, "data").is_dir():
        pytest.skip("RECURRA_SHARED does not name the folder of public corpora")
    return Path(folder)
