import pytest

from tests.imaging.phantom import Phantom, uid_of
from tests.stages.ingest.sites import Site


@pytest.fixture(scope="module")
def shared_site(make_shared_night, tmp_path_factory):
    return Site(make_shared_night, tmp_path_factory.mktemp("site"))


@pytest.fixture
def site(shared_site):
    """A DICOM folder with nothing of the test before. A new database for each test would take longer than the test."""
    shared_site.clear()
    return shared_site


@pytest.fixture
def phantom(request):
    return Phantom(uid_of(request.node.name)[-12:])
