"""The store by itself: what it gives back, what it removes, and what damage costs."""

import os
import time

from hypothesis import given
from hypothesis import strategies as st

from agent_eval.core.keys import key_of
from agent_eval.runtime.store import FOLDER, LIFETIME_S, Store

KEY = key_of("a")


def values(table):
    return [value for _, value in table.read(KEY)]


def test_a_later_run_reads_the_values_in_order(tmp_path):
    table = Store(tmp_path).table("words", str)
    for word in ("one\ntwo", "\ud800", "三"):
        table.append(KEY, word)
    later = Store(tmp_path).table("words", str)
    assert (values(later), later.stored_keys()) == (["one\ntwo", "三"], [KEY])
    later.put(KEY, "four")
    assert values(table) == ["four"]


def test_reading_creates_nothing_and_without_a_folder_nothing_is_kept(tmp_path):
    assert Store(tmp_path / "new").table("words", str).get(KEY) is None
    assert not any(tmp_path.iterdir())
    table = Store().table("words", str)
    table.put(KEY, "one")
    assert (table.get(KEY), table.stored_keys()) == (None, [])


@given(damage=st.binary())
def test_damage_costs_only_the_value_that_it_touches(tmp_path_factory, damage):
    cache = tmp_path_factory.mktemp("cache")
    table = Store(cache).table("words", str)
    table.append(KEY, "before")
    table.append(KEY, "torn")
    [file] = cache.glob("*/words/*")
    file.write_bytes(file.read_bytes()[:-3] + b"\xff" + damage)
    table.append(KEY, "after")
    assert values(table) == ["before", "after"]


def test_only_its_own_expired_entries_are_removed(tmp_path):
    long_ago = time.time() - LIFETIME_S - 60
    store = Store(tmp_path)
    usual, lasting = store.table("usual", str), store.table("history", str, lasting=True)
    for table in (usual, lasting):
        table.replace(KEY, [(long_ago, "old")])
    assert (values(usual), values(lasting)) == ([], ["old"])
    (tmp_path / FOLDER / "usual/notes.txt").touch()
    (tmp_path / FOLDER / f"usual/{KEY}.folder").mkdir()
    for path in tmp_path.rglob("*"):
        os.utime(path, (long_ago, long_ago))
    later = Store(tmp_path)
    later.open()
    assert (usual.stored_keys(), values(lasting), later.failure) == ([], ["old"], None)
    assert (tmp_path / FOLDER / "usual/notes.txt").exists()


def test_values_of_other_code_are_read_only_if_they_are_lasting(tmp_path, monkeypatch):
    def tables():
        return [Store(tmp_path).table("words", str, lasting=lasting) for lasting in (False, True)]

    for table in tables():
        table.put(KEY, "one")
    monkeypatch.setattr("agent_eval.runtime.store.own_code", lambda: "upgraded")
    assert [table.get(KEY) for table in tables()] == [None, "one"]
