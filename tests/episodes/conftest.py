import pytest
import redis

from support.episodes import RedisServer


@pytest.fixture(scope="module")
def persistent_redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()


@pytest.fixture
def database(persistent_redis):
    """A client of the emptied Redis server. Its memory settings are restored afterwards."""
    with redis.Redis.from_url(persistent_redis.url) as client:
        client.flushall()
        yield client
        client.config_set("maxmemory", "512mb")
        client.config_set("maxmemory-policy", "volatile-lru")
