import gc
import json
import os
import pickle
import subprocess
import sys
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest
from loopback_hub import LoopbackHub
from worlds import SAMPLES, gaia2_data, two_turns

from onbeat.environment import load_scenario
from onbeat.environment.formats.hub import DATASET
from onbeat.environment.formats.sources import load_scenarios
from onbeat.protocols import InputError


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("onbeat.environment.formats.rows.assets_folder", lambda: tmp_path)


def row(name, column="data", **extra):
    return {"id": "0", "scenario_id": name, "split": "validation", column: json.dumps({**gaia2_data(name), **extra})}


def parquet(rows):
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


def jsonl(rows):
    return "".join(json.dumps(each) + "\r\n\r\n" for each in rows).encode("utf-8-sig")


def outcomes(source, **options):
    found = {}
    for ref in load_scenarios(source, **options):
        try:
            found[ref.id] = pickle.loads(pickle.dumps(ref)).load().id
        except InputError as error:
            found[ref.id] = str(error)
    return found


@pytest.mark.parametrize("column", ["data", "scenario"])
@pytest.mark.parametrize(("suffix", "pack", "place"), [("parquet", parquet, "row 2"), ("jsonl", jsonl, "line 3")])
def test_a_bad_row_stays_in_the_count(suffix, pack, place, column, tmp_path):
    rows = [row("a", column), {**row("b", column), column: "{"}, {**row("c", column), column: None}, row("d", column)]
    (path := tmp_path / f"rows.{suffix}").write_bytes(pack(rows))
    found = outcomes(path)
    assert (list(found), found["a"], found["d"]) == (["a", "b", "c", "d"], "a", "d")
    assert found["b"].startswith(f"{path}, {place}: not valid JSON")
    assert "no Gaia2 scenario" in found["c"]
    assert [(ref.id, ref.split) for ref in load_scenarios(path, limit=1)] == [("a", "time")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_may_be_scenarios_themselves(encoding, tmp_path):
    (path := tmp_path / "rows.jsonl").write_text(json.dumps(gaia2_data("a")) + "\nnonsense", encoding=encoding)
    found = outcomes(path)
    assert (found["a"], "line 2" in found["rows-2"]) == ("a", True)


def test_a_row_can_never_name_code_to_run(tmp_path):
    (tmp_path / "app.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (path := tmp_path / "rows.jsonl").write_text(json.dumps({"apps": {"A": "app.py:A"}, "events": []}))
    assert "version" in outcomes(path)["rows-1"]
    assert not (tmp_path / "ran").exists()


def test_a_folder_is_read_in_order_and_bad_files_stay_in_the_count(tmp_path):
    (folder := tmp_path / "in" / "deep").mkdir(parents=True)
    (folder / "1.json").write_text(json.dumps(gaia2_data("good")))
    (folder / "2.json").write_text(json.dumps(gaia2_data("cut"))[:500])
    (folder / "3.parquet").write_bytes(parquet([row("x")])[:-20])
    (folder / "4.yml").write_text("events: [{user: Hello}]")
    (folder / "5.jsonl").write_text("")
    (folder / ".hidden.json").write_text("")
    (folder / "notes.txt").write_text("")
    found = outcomes(folder.parent)
    assert (list(found), found["good"], found["4"]) == (["good", "cut", "3", "4", "5"], "good", "4")
    assert "2.json: not valid JSON" in found["cut"]
    assert "3.parquet: can't unpack" in found["3"]
    assert "no scenarios" in found["5"]
    with pytest.raises(InputError, match="several scenarios"):
        load_scenario(folder)


def test_a_changed_parquet_file_is_read_again(tmp_path):
    (path := tmp_path / "rows.parquet").write_bytes(parquet([row("old")]))
    assert list(outcomes(path)) == ["old"]
    path.write_bytes(parquet([row("new"), row("newer")]))
    assert list(outcomes(path)) == ["new", "newer"]


@pytest.mark.parametrize(("suffix", "pack"), [("parquet", parquet), ("jsonl", jsonl)])
def test_references_hold_no_scenario(suffix, pack, tmp_path):
    (path := tmp_path / f"rows.{suffix}").write_bytes(pack([row(str(n), context="x" * 200_000) for n in range(30)]))
    next(load_scenarios(path))  # imports
    tracemalloc.start()
    refs = list(load_scenarios(path))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert (refs[-1].load().id, held < 200_000) == ("29", True)


def test_a_failed_load_leaves_the_collector_running(tmp_path):
    (path := tmp_path / "cut.json").write_text(json.dumps(gaia2_data())[:500])
    with pytest.raises(InputError):
        load_scenario(path)
    assert gc.isenabled()


def test_objects_and_files_mix():
    refs = list(load_scenarios([two_turns(), SAMPLES / "desk_v1.yaml"]))
    assert [pickle.loads(pickle.dumps(ref)).load().id for ref in refs] == ["two-turns", "late-ticket"]


@pytest.mark.parametrize(("source", "message"), [("nowhere.json", "no such file"), ("gaia2:tme", "mean 'time'")])
def test_a_wrong_name_is_refused_at_once(source, message):
    with pytest.raises(InputError, match=message):
        next(load_scenarios(source))


LIST_REFS = """
import json, sys
from onbeat.environment.formats.sources import load_scenarios
from onbeat.protocols import InputError
for source in sys.argv[1:]:
    try:
        print(json.dumps([[r.load().id, r.split, r.revision, r.a2a, r.noise] for r in load_scenarios(source, limit=2)]))
    except InputError as error:
        print(json.dumps(str(error)))
"""


def from_hub(hub, folder, *sources):
    environment = {**os.environ, **hub.env(folder)}
    done = subprocess.run([sys.executable, "-c", LIST_REFS, *sources], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def dataset():
    configs = ["time", "execution", "search", "adaptability", "ambiguity", "mini"]
    files = {f"{each}/validation-00000-of-00002.parquet": parquet([row(f"{each}-1")]) for each in configs}
    files |= {f"{each}/validation-00001-of-00002.parquet": parquet([row(f"{each}-2"), row("x")]) for each in configs}
    return {DATASET: {**files, "README.md": b"", "time/test-00000-of-00001.parquet": b"not wanted"}}


@pytest.mark.slow
def test_splits_are_downloaded_once_and_then_work_offline(tmp_path):
    with LoopbackHub(dataset()) as hub:
        time, everything, demo = from_hub(hub, tmp_path, "gaia2:Time", "gaia2:all", "gaia2:demo")
        assert time == [[name, "gaia2:time", hub.revision, 0, False] for name in ("time-1", "time-2")]
        assert len(everything) == 14
        assert everything[-3] == ["mini-2", "gaia2:agent2agent", hub.revision, 1, False]
        assert everything[-1] == ["mini-2", "gaia2:noise", hub.revision, 0, True]
        assert "no demo/validation" in demo
        downloads = [path for method, path in hub.requests if method == "GET" and "/resolve/" in path]
        assert len(downloads) == len(set(downloads)) == 12
        hub.requests.clear()
        hub.revision = "f" * 40
        assert from_hub(hub, tmp_path, "gaia2:all") == [everything]
        assert hub.requests == []


@pytest.mark.slow
def test_a_hub_that_refuses_gives_advice(tmp_path):
    with LoopbackHub(dataset()) as hub:
        hub.status = 403
        [message] = from_hub(hub, tmp_path, "gaia2:time")
    assert "can't download" in message
    assert "local Parquet file" in message
