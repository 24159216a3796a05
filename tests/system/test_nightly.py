import io
import json
import re
import shutil
import subprocess

import numpy as np
import pyarrow.parquet as pq

from fairsid import Recommender

USER = "U0007"


def lists(folder, model="champion"):
    recommender = Recommender.load(folder, model)
    return [its.tolist() for its in recommender.lists(recommender.snapshot.queries(0), 10)]


def holding(folder, text):
    """The files that hold this text, as bytes or inside Parquet."""
    for path in (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()):
        content = path.read_bytes()
        if content.startswith(b"PAR1"):
            content = str(pq.read_table(io.BytesIO(content)).to_pydict()).encode()
        if text.encode() in content and path.suffix != ".py":
            yield str(path.relative_to(folder))


def test_the_registry_s_commands_tell_and_restore_what_was(folder, command):
    def models(*words, **options):
        return command("models", *words, "-C", folder, **options)

    earlier, later = lists(folder, 1), lists(folder)
    shown = json.loads(models("show", "--json").stdout)
    assert (shown["version"], shown["lineage"]["parent"], shown["verdict"]["rival"]) == (2, 1, 1)
    assert {"events", "items"} <= shown["data"]["hashes"].keys()
    assert {"fairsid", "code.train", "by"} <= shown["origin"].keys()
    assert re.search(r"model\.width +32", models("show", 1).stdout)
    assert "version 1: NDCG@10" in models("compare", 2, 1).stdout

    models("rollback", "--reason", "Sales fell")
    assert lists(folder) == earlier != later
    assert re.search(r"rollback +1 .*Sales fell", models("log").stdout)
    assert "cannot be deleted" in models("delete", "champion", status=2).stderr
    assert json.loads(models("prune", "--keep=0", "--json").stdout) == {"deleted": [2]}
    assert not list(folder.glob("bentos/built/bentos/*/v2-*"))


def test_a_model_trained_on_shuffled_events_is_rejected(folder, log, command):
    before, shuffled = lists(folder), np.random.default_rng(0).permutation(log.item_id)
    (folder / "exports" / "events-2.csv").unlink()
    log.assign(item_id=shuffled).to_csv(folder / "exports" / "events-1.csv", index=False)
    run = command("run", "-C", folder, "--accept-input", status=3)
    assert "no longer tell what comes next" in run.stdout
    assert "gone or changed" in command("refresh", "-C", folder, status=2).stderr
    assert (Recommender.load(folder, "latest").version, lists(folder)) == (3, before)


def test_a_rejected_night_still_refreshes_the_snapshot(first_night, tmp_path, command):
    folder = shutil.copytree(first_night, tmp_path / "shop", symlinks=True)
    events = Recommender.load(folder).snapshot.histories.lengths.sum()
    command("run", "-C", folder, "--set", "debias.strength=5", status=3)
    champion = Recommender.load(folder)
    assert (champion.version, champion.snapshot.histories.lengths.sum()) == (1, events + 700)


def test_forgetting_leaves_a_user_only_in_the_export(folder, command):
    assert len(list(holding(folder, USER))) >= 6
    erasure = command("users", "forget", USER, "-C", folder).stdout
    assert "exports/events-*.csv" in erasure
    assert {path.split("/")[0] for path in holding(folder, USER)} == {"exports"}
    command("refresh", "-C", folder)
    assert {path.split("/")[0] for path in holding(folder, USER)} == {"exports"}
    assert Recommender.load(folder).recommend(USER).fallback == "unknown_user"


def test_a_moved_workspace_works_after_dvc_gc(folder, command):
    command("gc", "--workspace", "--force", module="dvc", cwd=folder)
    run = command("run", "-C", folder, "--json")
    assert (json.loads(run.stdout)["version"], "done in" in run.stderr) == (2, False)
    assert lists(folder, 1) != lists(folder, 2)


def test_an_export_inside_data_is_not_cached_again_after_an_erasure(folder, command, configure):
    (folder / "exports").rename(folder / "data" / "in")
    configure(folder, data__events="data/in/events-*.csv", data__items="data/in/items.parquet")
    exports = {"data/in/events-1.csv", "data/in/events-2.csv"}
    command("refresh", "-C", folder)
    command("users", "forget", USER, "-C", folder)
    command("refresh", "-C", folder)
    command("checkout", "data.dvc", module="dvc", cwd=folder)
    assert (
        set(holding(folder, USER))
        <= exports
        == {str(its.relative_to(folder)) for its in folder.glob("data/in/*.csv")}
    )
    assert Recommender.load(folder).recommend(USER).fallback == "unknown_user"


def test_the_newest_bento_does_not_serve_a_hidden_item(folder, command):
    best = Recommender.load(folder).recommend(USER).items[0].item_id
    command("items", "hide", best, "-C", folder)
    bentos = folder / "bentos" / "built" / "bentos" / "fairsid"
    newest = Recommender.load(bentos / (bentos / "latest").read_text() / "src")
    assert newest.recommend(USER, allow=[best]).items == []


def test_refreshes_do_not_fill_dvc_s_cache_and_a_commit_keeps_its_data(folder, log, command):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *identity, *words], cwd=folder, check=True)

    git("add", ".")
    git("commit", "-qm", "Start")
    committed, sizes = sorted(its.read_bytes() for its in folder.glob("data/**/*.csv")), []
    for number in (1, 2, 1):  # The last is an export whose outputs have been pruned.
        log[-1:].assign(user_id=f"new{number}").to_csv(
            folder / "exports" / "events-3.csv", index=False
        )
        command("refresh", "-C", folder)
        sizes.append(sum(its.stat().st_size for its in folder.glob(".dvc/cache/files/*/*/*")))
    assert max(sizes) < sizes[0] + 1000
    assert Recommender.load(folder).history("new1")
    git("checkout", ".")
    command("checkout", module="dvc", cwd=folder)
    assert sorted(its.read_bytes() for its in folder.glob("data/**/*.csv")) == committed
