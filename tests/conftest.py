import uuid

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from fuser.runtime import has_gpu

        if not has_gpu():
            pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True, scope="session")
def session_data_folder(tmp_path_factory):
    """Keeps fixtures of every scope away from the user's own winners."""
    folder = tmp_path_factory.mktemp("data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSER_DATA_DIR", str(folder / "session"))
        yield folder


@pytest.fixture(autouse=True)
def data_folder(session_data_folder, monkeypatch):
    """Each test starts with no winners."""
    folder = session_data_folder / uuid.uuid4().hex
    monkeypatch.setenv("FUSER_DATA_DIR", str(folder))
    return folder
