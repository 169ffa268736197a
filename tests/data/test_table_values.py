"""A table's values mean the same in training and in decoding, or the table is refused by name."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import FIXTURES

import t2x
from t2x.tasks.lookup import make_problem

FILES = FIXTURES / "files"
HOUSES = "city,area,target\n" + "".join(
    f"{['north', 'south'][n % 2]},{40 + 7 * n % 60},{1000 * n}\n" for n in range(60)
)
WEIGHTS = "kg;label\n" + "".join(f"{n // 10},{n % 10}1;{n % 2}\n" for n in range(60))
RATES = "rate,label\n" + "".join(f"{n + 20}%,{n % 2}\n" for n in range(60))


def prepared(text, options="", **files):
    path = text if isinstance(text, Path) else Path("train.csv")
    if path is not text:
        path.write_text(text)
    name = "regress_table" if path is text or "target" in text[:40] else "classify_table"
    problem = make_problem(
        name, t2x.DataOptions(train_data=str(path), problem_options=options, **files)
    )
    problem.prepare()
    return problem


def decoded(problem, new):
    reader = problem.input_reader()
    if isinstance(new, str):
        Path("new.csv").write_text(new)
        new = Path("new.csv")
    inputs = reader.from_file(new) if isinstance(new, Path) else reader.from_memory(new)
    return {k: v.tolist() for k, v in problem.encode([each.raw for each in inputs]).items()}


@pytest.mark.parametrize(
    ("training", "new", "numbers"),
    [
        (WEIGHTS, FILES / "kg_new.xlsx", [1.125, 2.375, 8.125]),
        (WEIGHTS, "kg,note\n1.125,a\n2.5,b\n", [1.125, 2.5]),
        (WEIGHTS, "kg,note\n1.125,a\n", [1.125]),
        (WEIGHTS, "kg;note\n1,125;a\n", [1.125]),
        (WEIGHTS, [{"KG": "1,125"}, {"KG": np.float32(0.1)}, {"KG": None}], [1.125, 0.1, math.nan]),
        (RATES, FILES / "percent_new.xlsx", [90, 10, 80]),
        (RATES, "rate\n90 %\n10\n", [90, 10]),
        ("rate,label\n" + "0.25,a\n0.5,b\n" * 9, FILES / "percent_new.xlsx", [0.9, 0.1, 0.8]),
        ("v,label\n" + "USD 100.50,a\nUSD 7.00,b\n" * 9, "v\n$20.25\nUSD 3\n", [20.25, 3]),
        ("v,label\n" + "1.5 kg,a\n70 kg,b\n" * 9, "v\n2KG\n3\n", [2, 3]),
    ],
    ids=range(10),
)
def test_a_number_keeps_its_value(training, new, numbers):
    (values,) = decoded(prepared(training), new).values()
    assert values == pytest.approx(numbers, nan_ok=True)


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (HOUSES, "city,area\n" + "Norden,50\n" * 4, "the column 'city' is missing or unlike"),
        (HOUSES, "city,area\n" + "north,500000\n" * 4, "the column 'area' .* had 4. to 9"),
        (HOUSES, "city,area\n" + "north,\n" * 4, "the column 'area' is missing"),
        (HOUSES, "city,area\nnorth,50 sqft\n", "line 2: the column 'area' has '50 sqft'"),
        (HOUSES, FILES / "formulas_new.xlsx", "row 2: the column 'area' holds a formula"),
        (HOUSES, pd.DataFrame({"city": ["north"]}), "lacks the columns area"),
        (RATES, pd.DataFrame({"rate": [0.9, 0.1, 0.8]}), "the column 'rate'"),
        ("v,label\n" + "$5,a\n$7,b\n" * 9, "v\n5 €\n", "have the unit \\$"),
        ("v,label\n" + "0.5,a\n5000,b\n" * 9, "v;w\n1,080;a\n", "of decimals or of thousands"),
    ],
    ids=range(9),
)
def test_a_column_that_does_not_fit_is_refused_by_name(training, new, message):
    with pytest.raises(t2x.UsageError, match=message):
        decoded(prepared(training), new)


def test_unusual_values_are_taken_among_usual_ones_or_when_the_user_confirms_them():
    new = "city,area\n" + "west,50\n" * 4
    assert decoded(prepared(HOUSES), new + "south,\n")["city"] == ["west"] * 4 + ["south"]
    assert decoded(prepared(HOUSES, "unchecked=city"), new)["city"] == ["west"] * 4


def test_evaluation_data_is_checked_and_read_as_data_to_decode_is():
    Path("eval.csv").write_text("city,area,target\n" + "Norden,50,1\n" * 4)
    with pytest.raises(t2x.UsageError, match=r"eval\.csv: in all 4 rows, the column 'city'"):
        prepared(HOUSES, eval_data="eval.csv")
    Path("eval.csv").write_text("Area;City;target\n50,5;NORTH ;1.000,5\n")
    ((features, labels),) = prepared(HOUSES, eval_data="eval.csv").batches(
        "eval", t2x.HParams(), t2x.InputContext()
    )
    assert [each.numpy()[0] for each in (features["city"], features["area"], labels)] == [
        b"north",
        50.5,
        1000.5,
    ]


def test_a_code_keeps_its_category_when_a_spreadsheet_drops_its_zeros():
    problem = prepared("zip,label\n" + "01234,a\n99999,b\n" * 9)
    assert decoded(problem, pd.DataFrame({"zip": [1234.0, 99999]}))["zip"] == ["01234", "99999"]


def test_na_is_a_category_only_among_other_codes():
    problem = prepared("region,pet,label\n" + "EU,cat,NA\nNA,NA,EU\n,dog,EU\n" * 9)
    assert decoded(problem, "region,pet\nNA,NA\n,cat\n") == {
        "region": ["NA", ""],
        "pet": ["", "cat"],
    }
    assert problem.describe().num_classes == 2


def test_a_merged_cell_has_its_value_in_each_row():
    assert (
        "" not in decoded(prepared(FILES / "merged_cells.xlsx"), FILES / "merged_cells.xlsx")["v"]
    )


def test_large_numbers_and_long_ids_keep_their_differences():
    rows = (
        f"{1_700_000_000 + 7 * n % 60},{10**18 + n % 2},{1_700_000_000 + 7 * n % 60}\n"
        for n in range(60)
    )
    problem = prepared("stamp,user,target\n" + "".join(rows))
    features = decoded(problem, f"stamp,user\n1700000001,{10**18}\n1700000002,{10**18 + 1}\n")
    assert np.diff(features["stamp"]) == pytest.approx([1], abs=1e-4)
    assert features["user"] == [str(10**18), str(10**18 + 1)]
    ((features, labels),) = problem.batches("eval", t2x.HParams(), t2x.InputContext())
    record = problem.decode(
        {"stamp": features["stamp"].numpy()[0]}, labels.numpy()[0], labels.numpy()[0] + 1
    )
    assert record["targets"] == pytest.approx(record["inputs"]["stamp"], abs=1e-3)
    assert record["outputs"] == pytest.approx(record["targets"] + 1, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("area;target\n" + "64;1.080\n60;992\n" * 9, "the point in '1.080' of the column 'target'"),
        (HOUSES + "Yhteensä,4170,1770000\n", "line 62: .* the sum of all rows above it"),
        ("v,label\n" + "$5,a\n€7,b\n" * 9, "different units"),
        ("v,label\n" + "50%,a\n0.5,b\n" * 9, "different units"),
    ],
    ids=range(4),
)
def test_training_data_that_would_be_misread_is_refused(text, message):
    with pytest.raises(t2x.UsageError, match=message):
        prepared(text)


def test_a_row_of_totals_is_left_out_and_named(said):
    assert sum(prepared(HOUSES + "Total,4170,1770000\n").sizes().values()) == 60
    assert "line 62: left out, because it holds totals" in said()


def test_the_limit_on_a_cell_holds_for_a_table_in_parquet():
    pq.write_table(pa.table({"v": ["x" * 3_000_000, "y"], "target": [1, 2]}), "a.parquet")
    with pytest.raises(t2x.UsageError, match="row 1: it is over 2,000,000"):
        prepared(Path("a.parquet"))


@pytest.mark.parametrize(
    ("values", "is_numeric"),
    [
        ("379K 876", False),
        ("4a 4", False),
        ("14A 20C", False),
        ("3G 4G WiFi", False),
        ("1_year 3_years", True),
        ("0 1.125 2.375", True),
        ("-1 1 1", True),
    ],
)
def test_the_kind_of_a_column_loses_no_difference(values, is_numeric):
    rows = [f"{value.replace('_', ' ')},{n % 2}\n" for n, value in enumerate(values.split() * 9)]
    assert prepared("v,label\n" + "".join(rows)).describe().columns[0].is_numeric == is_numeric


def test_a_category_named_like_a_total_is_kept_and_subtotals_are_not():
    rows = "Good,50,1\nPoor,70,2\nAverage,160,3\nPoor,70,4\nAverage,87.5,2.5\n"
    problem = prepared("quality,area,target\n" + rows * 4)
    assert sum(problem.sizes().values()) == 20
    assert decoded(problem, "quality,area\nGood,50\nPoor,70\nAverage,61\n")["area"] == [50, 70, 61]
    Path("new.csv").write_text("quality,area\nGood,50\nPoor,70\nSubtotal,120\nGood,60\nTotal,180\n")
    inputs = list(problem.input_reader().from_file(Path("new.csv")))
    assert [each.columns["area"] for each in inputs if each.raw is None] == ["120", "180"]


def test_a_later_table_has_no_header_if_training_had_none():
    problem = prepared("north,red,a\nsouth,blue,b\nwest,green,a\n" * 6)
    assert len(decoded(problem, "west,green\n" + "north,red\nsouth,blue\n" * 2)["column_1"]) == 5


def test_dates_may_be_new_and_may_be_written_with_their_midnight():
    problem = prepared("day,label\n" + "2024-01-01,a\n2024-01-02,b\n" * 9)
    assert decoded(problem, "day\n2024-01-02T00:00:00.000\n")["day"] == ["2024-01-02"]
    assert len(decoded(problem, "day\n" + "2025-01-01\n" * 5)["day"]) == 5


def test_one_row_is_enough_to_refuse_a_fraction_a_huge_number_or_a_misspelt_key():
    with pytest.raises(t2x.UsageError, match="'rate'"):
        decoded(prepared(RATES), [{"rate": 0.9}])
    problem, usual = prepared(HOUSES), {"city": "north", "area": 50}
    for rows in ([{**usual, "area": 640_000}], [usual, {"city": "north", "aera": 50}]):
        with pytest.raises(t2x.UsageError, match="'area'"):
            decoded(problem, rows)


def test_a_reference_is_read_as_the_labels_of_training_are():
    Path("reference.csv").write_text("city;area;target\nnorth;64,5;108.089\n")
    assert prepared(HOUSES).input_reader().references(Path("reference.csv")) == [108_089]
