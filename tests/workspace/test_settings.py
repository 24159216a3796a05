import re
import shutil

import pytest
from ruamel.yaml import YAML

from fairsid.errors import InputError
from fairsid.overrides import parse_overrides
from fairsid.stages.code_hashes import remembered_hashes, stage_hashes
from fairsid.workspace.params import migrate, read_params
from fairsid.workspace.settings import PipelineSettings, flatten
from fairsid.workspace.template import PACKAGE, STAGES, TEMPLATE

RELEASED_PARAMS = "{tokenize: {method: bsq}, model: {history: 64}}"


def test_params_yaml_reads_back_as_the_defaults():
    stored = YAML(typ="safe").load(TEMPLATE / "params.yaml")
    assert flatten(stored).keys() == flatten(PipelineSettings().model_dump()).keys()
    assert PipelineSettings(**stored) == PipelineSettings()


def test_a_recipe_fills_what_says_auto_and_a_written_value_holds():
    crab = read_params(TEMPLATE, {"recipe": "crab"})[0]
    assert (crab.tokenize.method, crab.debias.strength, crab.model.history) == ("rq_vae", 0, 20)
    assert PipelineSettings(**crab.model_dump()) == crab
    mixed, text = read_params(TEMPLATE, {"recipe": "crab", "tokenize.method": "bsq"})
    assert (mixed.tokenize.method, "  history: auto" in text) == ("bsq", True)
    released = YAML().load(RELEASED_PARAMS)
    migrate(released)
    settings = PipelineSettings(**released | {"recipe": "crab"})
    assert (settings.tokenize.method, settings.model.history) == ("rq_vae", 64)


def test_each_stage_declares_the_settings_that_it_reads():
    stages = YAML(typ="safe").load(TEMPLATE / "dvc.yaml")["stages"]
    for name, stage in stages.items():
        source = (PACKAGE / "stages" / f"{name}.py").read_text()
        read = set(re.findall(r"settings\.(\w+)", source)) & set(PipelineSettings.model_fields)
        read -= {"launch"}  # Where the work is done changes no output.
        assert read <= {entry.split(".")[0] for entry in stage["params"] if isinstance(entry, str)}


def test_a_change_keeps_the_comments_and_reads_numbers_as_dvc_does():
    settings, text = read_params(TEMPLATE, parse_overrides(["train.learning_rate=1e-4"]))
    assert settings.train.learning_rate == 0.0001
    original = (TEMPLATE / "params.yaml").read_text().splitlines()
    assert set(text.splitlines()) - set(original) == {"  learning_rate: 0.0001"}


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["split.methd=users"], 'Did you mean "split.method"'),
        (["exclude_seen=true"], 'Did you mean "recommend.exclude_seen"'),
        (["split.method=random"], "'time', 'leave_last_out' or 'users'"),
        (["recommend.exclude_seen=maybe"], "valid boolean.*'auto'"),
        (["recipe=fsgr", "rank.requests=500"], "has no effect"),
        (["recipe=tiger"], "'crab' or 'fsgr'"),
        (["seed"], "KEY=VALUE"),
        (["model.heads=3"], "do not divide"),
        (["model.generated_levels=4"], "cannot exceed"),
        (["split.method=users", "split.targets=5"], "has no effect"),
    ],
)
def test_a_wrong_setting_is_explained(assignments, message):
    with pytest.raises(InputError, match=message):
        read_params(TEMPLATE, parse_overrides(assignments))


@pytest.mark.parametrize(
    ("name", "added", "rerun"),
    [
        ("tokenizer/partition.py", "X = 1", ["rebalance"]),
        ("tokenizer/partition.py", '# A comment.\n"""A docstring."""', []),
        ("data/reading/formats/workbook.py", "X = 1", ["validate"]),
        ("store/store.py", "X = 1", []),
        ("audit/pages/report.html", "<p>", ["audit"]),
        ("stages/__init__.py", "X = 1", list(STAGES)),
    ],
)
def test_changed_code_changes_the_hashes_of_just_the_stages_that_use_it(
    tmp_path, name, added, rerun
):
    before, copy = remembered_hashes(tmp_path), shutil.copytree(PACKAGE, tmp_path / "fairsid")
    with (copy / name).open("a") as file:
        file.write(f"{added}\n")
    assert remembered_hashes(tmp_path) == before == stage_hashes()
    after = remembered_hashes(tmp_path, copy)
    assert [stage for stage in STAGES if before[stage] != after[stage]] == rerun
