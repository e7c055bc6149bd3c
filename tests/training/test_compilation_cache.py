"""The cache of compiled programs can only save time: it never warns, fails or fills the disk."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tiltyard.training.compilation_cache import MAX_BYTES, CompilationCache

PROGRAM = """\
import sys, jax, numpy, platformdirs, pathlib
from tiltyard.training import devices
platformdirs.user_cache_path = lambda *_, **__: pathlib.Path("cache")
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
devices.prepare(None)
print(jax.jit(lambda x: 2 * x)(numpy.int32(21)), events.count("/jax/compilation_cache/cache_hits"))
"""


def hits_of_a_new_process():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    result, hits = done.stdout.split()
    assert (result, done.stderr) == (b"42", b"")
    return int(hits)


def test_jax_replaces_a_damaged_entry_in_silence_and_keeps_to_the_limit():
    assert hits_of_a_new_process() == 0
    [entry] = Path("cache/compiled").iterdir()
    entry.write_bytes(entry.read_bytes()[:-40])
    with entry.with_name("large-cache").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert hits_of_a_new_process() == 0
    assert hits_of_a_new_process() == 1
    assert list(entry.parent.iterdir()) == [entry]


def test_a_run_stores_its_programs_only_when_the_game_no_longer_waits():
    program = """
import pathlib, platformdirs, tiltyard
platformdirs.user_cache_path = lambda *_, **__: pathlib.Path("cache")
count = lambda: len(list(pathlib.Path("cache").glob("*/*")))
counts = []
config = {"default_settings": {"trainer_type": "auto", "max_steps": 600, "summary_freq": 100}}
tiltyard.train(config, env="line", callbacks=lambda *_: counts.append(count()))
assert set(counts) == {0} and count()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_folder_that_cannot_be_made_stops_nothing():
    Path("cache").write_text("a file is in the way")
    assert hits_of_a_new_process() == 0


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: bytes(4), lambda data: data[:-1], lambda data: b"V" + data[1:]],
)
def test_a_damaged_entry_is_dropped(tmp_path, damage):
    cache = CompilationCache(tmp_path)
    cache.put("key", b"value")
    [entry] = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get("key") is None
    assert not entry.exists()


def test_the_least_recently_used_entry_makes_way(tmp_path):
    cache = CompilationCache(tmp_path, max_bytes=350)
    for age, key in enumerate("abc"):
        cache.put(key, bytes(100))
        os.utime(tmp_path / f"{key}-cache", (age, age))
    cache.get("a")
    cache.put("d", bytes(100))
    assert [key for key in "abcd" if cache.get(key)] == ["a", "c", "d"]


def test_caches_that_share_a_folder_read_a_whole_entry_or_none(tmp_path):
    def use(writer):
        cache, found = CompilationCache(tmp_path, max_bytes=200_000), set()
        for turn in range(300):
            cache.put(str(turn % 7), bytes([writer]) * 10_000 * writer)
            found.add(cache.get(str(turn % 5)))
        return found

    with ThreadPoolExecutor(4) as pool:
        found = set().union(*pool.map(use, [1, 2, 3, 4])) - {None}
    assert found
    assert found <= {bytes([writer]) * 10_000 * writer for writer in [1, 2, 3, 4]}
