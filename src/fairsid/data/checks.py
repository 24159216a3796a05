"""Great Expectations suites on the clean tables, kept as JSON that users can extend."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from fairsid.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from fairsid.data.reading.inputs import Inputs


class CheckResult(BaseModel):
    table: str
    description: str
    passed: bool
    detail: str


def _expect(severity: str, description: str, kind: str, **kwargs: Any) -> dict[str, Any]:
    kind = f"expect_{kind}"
    return {"type": kind, "description": description, "severity": severity, "kwargs": kwargs}


_FILLED = "column_values_to_not_be_null"
_BETWEEN = "column_values_to_be_between"
_UNIQUE_SHARE = "column_proportion_of_unique_values_to_be_between"
_YEARS = {"min_value": 631_152_000_000, "max_value": 4_102_444_800_000}
_DATED = _expect("warning", "Times lie between 1990 and 2100", _BETWEEN, column="time", **_YEARS)
_TITLED = _expect("warning", "Most items have a title", _FILLED, column="title", mostly=0.8)
_DISTINCT = _expect("warning", "Most texts differ", _UNIQUE_SHARE, column="text", min_value=0.5)
_DEFAULT_SUITES = {
    "events": [
        _expect("critical", "Every event has a user", _FILLED, column="user_id"),
        _expect("critical", "Every event has an item", _FILLED, column="item_id"),
        _DATED,
        _expect("warning", "Users come back", _UNIQUE_SHARE, column="user_id", max_value=0.5),
        _expect("warning", "Items recur", _UNIQUE_SHARE, column="item_id", max_value=0.5),
    ],
    "items": [
        _expect("critical", "Item ids differ", "column_values_to_be_unique", column="item_id"),
        _TITLED,
        _DISTINCT,
    ],
    "impressions": [
        _expect("critical", "Positions start at 1", _BETWEEN, column="position", min_value=1),
        _expect(
            "warning",
            "Some impressions are clicked, and not nearly all",
            "column_mean_to_be_between",
            column="click",
            min_value=0.0001,
            max_value=0.9,
        ),
    ],
}


def write_default_suites(folder: Path) -> None:
    """Write a suite for each table, leaving alone any that is already there."""
    folder.mkdir(parents=True, exist_ok=True)
    for table, expectations in _DEFAULT_SUITES.items():
        path = folder / f"{table}.json"
        if not path.exists():
            suite = json.dumps({"name": table, "expectations": expectations}, indent=2)
            path.write_bytes(f"{suite}\n".encode())


def run_checks(inputs: "Inputs", folder: Path) -> list[CheckResult]:
    """Run each suite of the folder on the table that its file name starts with."""
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("inputs").add_dataframe_asset("table")
    batches = asset.add_batch_definition_whole_dataframe("whole")
    results, failures = [], []
    for path in sorted(folder.glob("*.json")):
        where = f"{folder.name}/{path.name}"
        name = re.split(r"[^a-z]", path.name)[0]
        if name not in _DEFAULT_SUITES:
            raise InputError(
                f"{where} must be named after its table: events, items or impressions."
            )
        for expectation in _load_suite(path, where):
            if not _applies(expectation, name, inputs):
                continue
            table, column = getattr(inputs, name), getattr(expectation, "column", None)
            frame = _needed_columns(table, expectation).to_pandas()
            outcome = batches.get_batch({"dataframe": frame}).validate(
                expectation, result_format="BASIC"
            )
            description = (
                expectation.description or f"{expectation.expectation_type} {column or ''}"
            )
            result = CheckResult(
                table=name,
                description=description.strip(),
                passed=bool(outcome.success),
                detail=_detail(outcome, f'{where}: "{description.strip()}"', table),
            )
            results.append(result)
            if not result.passed and expectation.severity == "critical":
                failures.append(f'{where}: "{result.description}" failed: {result.detail}.')
    if failures:
        remedy = 'Correct the data, or lower the check\'s "severity" to "warning".'
        raise InputError("\n".join([*failures, remedy]))
    return results


def _applies(expectation: Any, name: str, inputs: "Inputs") -> bool:
    """Leave out checks on what was not given, and default ones on what these inputs do without."""
    summary, described = inputs.summary, inputs.summary.columns.get("items", {})
    if getattr(inputs, name) is None or (name == "items" and not summary.catalogue_items):
        return False
    if getattr(expectation, "column", None) == "time" and not summary.has_times:
        return False
    needs = [
        (_DATED, summary.has_dates),
        (_TITLED, "title" in described),
        (_DISTINCT, "title" in described and "vector" not in inputs.items.column_names),
    ]
    return all(met for default, met in needs if _is_default(expectation, default))


def _is_default(expectation: Any, default: dict[str, Any]) -> bool:
    """By what it tests, however it is described."""
    same = (getattr(expectation, name, None) == value for name, value in default["kwargs"].items())
    return expectation.expectation_type == default["type"] and all(same)


def _load_suite(path: Path, where: str) -> list[Any]:
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    # One by one, because ExpectationSuite only logs an expectation that it cannot build.
    try:
        expectations = json.loads(path.read_bytes())["expectations"]
        return [ExpectationConfiguration(**fields).to_domain_obj() for fields in expectations]
    except Exception as error:  # The library raises many kinds for one cause.
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise InputError(
            f"{where} is not a Great Expectations suite ({cause}).\nCorrect it, or delete it."
        ) from None


def _needed_columns(table: "pa.Table", expectation: Any) -> "pa.Table":
    """The library copies the frame it is given, so give it no more than it reads."""
    column = getattr(expectation, "column", None)
    alone = column in table.column_names and not getattr(expectation, "row_condition", None)
    return table.select([column]) if alone else table


def _detail(outcome: Any, check: str, table: "pa.Table") -> str:
    for problem in (outcome.exception_info, *outcome.exception_info.values()):
        if hasattr(problem, "get") and problem.get("raised_exception"):
            raise InputError(
                f"{check} cannot run: {problem.get('exception_message')}\n"
                f"Correct it. The table's columns are {', '.join(table.column_names)}."
            )
    found = outcome.result
    if "unexpected_count" in found:
        values = [str(value)[:40] for value in found.get("partial_unexpected_list", [])[:3]]
        examples = ", ".join(value for value in values if value not in ("None", "nan"))
        counts = f"{found['unexpected_count']:,} of {found['element_count']:,} rows are unexpected"
        return f"{counts}, such as {examples}" if examples else counts
    observed = found.get("observed_value")
    return (
        f"observed {observed:.4g}" if isinstance(observed, float) else f"observed {observed}"[:200]
    )
