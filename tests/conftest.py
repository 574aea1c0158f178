import pytest


@pytest.fixture(autouse=True, scope="session")
def _the_commands_cache_is_not_the_users(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
