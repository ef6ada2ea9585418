import gzip
import io

import fsspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvdist import InputError
from cvdist.job.dataset import load_dataset, read_files
from cvdist.job.features import read_features, training_columns
from cvdist.job.template import job_for_table
from cvdist.table import delimited
from cvdist.table.export import unescaped, write_csv
from cvdist.workflow.config import Messages

CLEAN = pd.DataFrame(
    {
        "region": ["NA", "None", "EU, west", "Zürich"] * 10,
        "amount": np.arange(40) * 111.25 + 0.5,
        "zip": ["02134", "10001"] * 20,
        "day": pd.date_range("2024-01-05", periods=40, unit="us"),
        "count": [np.nan if number == 3 else number % 7 for number in range(40)],
        "y": ["no", "yes"] * 20,
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
LINES = TEXT.splitlines()


def load(path, *data, target="y"):
    job, remarks = job_for_table(str(path), target, list(data), [], []), Messages()
    dataset = load_dataset(job, read_files(job, remarks), None, remarks)
    rows = np.arange(dataset.rows.count)
    features = read_features(dataset, training_columns(dataset, rows, job.spec), rows, job.spec, remarks)
    frame = pd.DataFrame({name.lower(): column.values for name, column in features.items()})
    return frame.assign(y=dataset.rows.y), remarks, dataset


def saved(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def assert_clean(path, *data):
    frame, _, dataset = load(path, *data)
    pd.testing.assert_frame_equal(frame[CLEAN.columns], CLEAN, check_dtype=False)
    assert dataset.positions.tolist() == list(range(40))


def csv_of(frame=CLEAN, **keywords):
    return frame.to_csv(index=False, **keywords)


FORMS = {
    "clean": TEXT,
    "semicolons and decimal commas": csv_of(sep=";", decimal=","),
    "quoted decimal commas": csv_of(decimal=","),
    "tabs": csv_of(sep="\t"),
    "byte-order mark": "\ufeff" + TEXT,
    "windows": TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "padded": csv_of(sep="|").replace("|", "  | "),
    "space before quotes": "\n".join(
        ", ".join(f'"{cell}"' for cell in line.split("|")) for line in csv_of(sep="|").splitlines()
    ),
    "empty rows": "\n".join(["", *LINES[:9], "", "   ", ",,,,,", *LINES[9:], "", ""]),
    "trailing separators": TEXT.replace("\n", ",,\n"),
    "trailing separators on some rows": "\n".join(line + "," * (number % 3) for number, line in enumerate(LINES)),
    "names in another case and order": csv_of(CLEAN.iloc[:, ::-1].rename(columns=str.upper)),
    "title": "Loans, by region\nExported today,,,,,\n\n" + TEXT,
    "excel's hint": "sep=;\n" + csv_of(sep=";"),
    "footnote": TEXT + "\nSource: our own records\n",
    "header again": "\n".join([*LINES[:20], LINES[0], *LINES[20:]]),
    "day first": csv_of(date_format="%d/%m/%Y"),
    "month first": csv_of(date_format="%m/%d/%y"),
    "dotted dates": csv_of(date_format="%d.%m.%Y"),
    "month names": csv_of(date_format="%b %d, %Y"),
    "excel dates": csv_of(date_format="%d-%b-%y"),
    "thousands": csv_of(CLEAN.assign(amount=CLEAN["amount"].map("${:,.2f}".format))),
    "spaces": "\n".join(
        "  " + "   ".join(f'"{cell}"' for cell in line.split("|")) for line in csv_of(sep="|").splitlines()
    ),
    "compact dates": csv_of(date_format="%Y%m%d"),
    "compact dates with times": csv_of(date_format="%Y%m%dT%H%M%S"),
    "a unit": csv_of(CLEAN.assign(amount=CLEAN["amount"].map("{} kg".format))),
    "another Unicode form": TEXT.replace("ü", "u\u0308", 4),
    "a rare letter case": TEXT.replace(",yes\n", ",Yes\n", 1).replace("Zürich", "ZÜRICH", 1),
    "NA for a gap": csv_of(na_rep="NA"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_result(form, tmp_path):
    assert_clean(saved(tmp_path, FORMS[form]))


def test_uneven_rows_keep_their_places_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    assert_clean(saved(tmp_path, FORMS["trailing separators on some rows"]))


def test_other_formats(tmp_path):
    assert_clean(saved(tmp_path, gzip.compress(TEXT.encode()), "table.csv.gz"))
    CLEAN.to_excel(tmp_path / "table.xlsx", index=False, startrow=2)
    CLEAN.to_parquet(tmp_path / "table.parquet")
    (tmp_path / "parts").mkdir()
    for number in (0, 1):
        CLEAN[20 * number : 20 * number + 20].to_parquet(tmp_path / "parts" / f"{number}.parquet")
    with fsspec.open("memory://loans/table.csv", "wb") as file:
        file.write(TEXT.encode())
    for source in (tmp_path / "table.xlsx", tmp_path / "table.parquet", tmp_path / "parts", "memory://loans/table.csv"):
        assert_clean(source)


@pytest.mark.parametrize(
    ("content", "message", "key"),
    [
        (TEXT + "Total,86795.0,,,,no\n", "row 42, column 'region'.*totals_row", "totals_row=drop"),
        (TEXT + ",86795.0,,,112,no\n", "row 42, column 'amount'.*totals_row", "totals_row=drop"),
        (TEXT.replace("08,,", "08,unknown,"), "row 5, column 'count'.*missing", 'missing=["unknown"]'),
        (TEXT.replace(",yes\n", ",Yes\n", 5), "row 3, column 'y'.*label_case", "label_case=merge"),
        (TEXT.encode("cp1252"), "row 5, column 1.*encoding", "encoding=cp1252"),
        (TEXT.encode("utf-16"), "row 1.*encoding", "encoding=utf-16"),
    ],
)
def test_an_ambiguous_file_names_the_row_the_column_and_the_key(content, message, key, tmp_path):
    with pytest.raises(InputError, match=message):
        load(saved(tmp_path, content))
    assert_clean(tmp_path / "table.csv", key)


@pytest.mark.parametrize(
    ("cells", "message", "key", "first"),
    [
        (["01/02/2024", "03/04/2024"], "row 2, column 'x'.*day_first", "day_first=true", pd.Timestamp("2024-02-01")),
        (["1,234", "987"], "row 2, column 'x'.*decimal", "decimal=,", 1.234),
        (["1.234", "987"], "row 2, column 'x'.*decimal", "decimal=,", 1234),
        (["north", "North", "north"], "row 3, column 'x'.*label_case", "label_case=keep", "north"),
        (["2.5", "inf"], "row 3, column 'x'.*missing", 'missing=["inf"]', 2.5),
    ],
)
def test_an_ambiguous_column(cells, message, key, first, tmp_path):
    path = saved(tmp_path, "x;y\n" + "".join(f"{cell};{label}\n" for label in "abab" for cell in cells))
    with pytest.raises(InputError, match=message):
        load(path)
    assert load(path, key)[0]["x"][0] == first


def test_a_common_word_makes_a_column_categorical_and_rows_without_a_target_are_counted(tmp_path):
    rows = [
        f"{'K123'[number % 4]},{'NA' if number == 5 else '' if number == 2 else number / 2}" for number in range(40)
    ]
    frame, remarks, dataset = load(saved(tmp_path, "\n".join(["grade,y", *rows])))
    assert set(frame["grade"]) == set("K123") and dataset.positions[:5].tolist() == [0, 1, 3, 4, 6]
    assert (
        any("categorical" in note for note in remarks.notes) and "Rows with no target are left out: 2." in remarks.notes
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,z\n1,2\n", "no column 'y'"),
        ("x,x,y\n1,2,3\n", "2 columns named 'x'"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "row 4, has 3 cells"),
        ('x,w,y\n1,1,2\n"3,1,4\n5,1,6\n7,1,8\n', "never closed"),
        ('y,x\n1,a\n2,"b\n3,c\n4,d\n', "row 3.*never closed"),
        ("% plants\n@relation plants\n@attribute y numeric\n@data\n1\n", "ARFF format"),
        ('[{"x": 1, "y": 2}]', "JSON format"),
        ("x,y\n" + "".join(f"{'unknown' if number % 3 else number},{number}\n" for number in range(90)), "missing"),
        ("x,y\n13/01/48,1\n13/01/52,2\n", "two centuries"),
        (bytes(range(256)), "encoding"),
    ],
)
def test_a_broken_file_is_explained(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(saved(tmp_path, content))


def test_a_number_that_marks_gaps_does_so_however_it_is_stored(tmp_path):
    table = CLEAN.fillna(-999)
    table.to_parquet(tmp_path / "table.parquet")
    table.to_excel(tmp_path / "table.xlsx", index=False)
    for path in (saved(tmp_path, csv_of(table)), tmp_path / "table.parquet", tmp_path / "table.xlsx"):
        assert_clean(path, "missing=-999")


def test_short_years_months_and_rising_amounts(tmp_path):
    rows = [f"13/01/{60 + number},Mar-{10 + number},{20 + 5 * number},{number / 2}" for number in range(30)]
    frame, remarks, _ = load(saved(tmp_path, "\n".join(["day,month,dose,y", *rows])))
    assert frame["day"].dt.year.tolist() == list(range(1960, 1990)) and frame["month"][0] == pd.Timestamp("2010-03-01")
    assert "dose" in frame and any("dose rises" in caveat for caveat in remarks.caveats)


def written(values):
    file = io.BytesIO()
    write_csv(pd.DataFrame({"=name": values, "other": 1}), file)
    return pd.read_csv(io.BytesIO(file.getvalue()), dtype=str, keep_default_na=False)["'=name"]


@pytest.mark.parametrize("times", [1, 5000])
def test_formulas_are_escaped_and_numbers_and_signs_are_not(times):
    found = written(["=1+1", "@cmd", "-2+3", "\tx", "-1.5", "+3", "-", "+", "A+"] * times)
    assert found[:9].tolist() == ["'=1+1", "'@cmd", "'-2+3", "'\tx", "-1.5", "+3", "-", "+", "A+"]


@given(st.lists(st.text("'=+-@\t\r\n \"a1,.", max_size=5), min_size=1))
def test_the_escape_can_always_be_undone(texts):
    assert unescaped(written(texts)).tolist() == texts


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
def test_a_file_without_a_header(name, tmp_path):
    (CLEAN.to_csv if "csv" in name else CLEAN.to_excel)(tmp_path / name, index=False, header=False)
    with pytest.raises(InputError, match=r'header = false.*target = "6"'):
        load(tmp_path / name, target="no")
    for keys in ([], ["header=false"]):
        frame = load(tmp_path / name, *keys, target="6")[0]
        pd.testing.assert_frame_equal(frame.set_axis(CLEAN.columns, axis=1), CLEAN, check_dtype=False)


def test_numbers_may_still_be_the_names_of_columns(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)))
    table.to_csv(tmp_path / "table.csv", index=False)
    assert load(tmp_path / "table.csv", target="3")[0]["y"].tolist() == pytest.approx(table[3].tolist())


def test_times_of_day_and_excels_serials(tmp_path):
    path = saved(tmp_path, "at,day,y\n20:35,45296,1.5\n8:30 pm,45297.5,2.5\n12:00 AM,2024-01-09,3.5\n")
    frame = load(path, "types.day=date")[0]
    assert frame["at"].tolist() == pytest.approx([20 + 35 / 60, 20.5, 0])
    assert frame["day"].tolist() == list(map(pd.Timestamp, ["2024-01-05", "2024-01-06 12:00", "2024-01-09"]))


def test_a_sheet_that_describes_the_columns_is_not_the_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame({"Column": CLEAN.columns, "Meaning": "some words"}).to_excel(book, sheet_name="notes", index=False)
        CLEAN.to_excel(book, sheet_name="data", index=False)
    assert_clean(tmp_path / "table.xlsx")


def test_mixed_units_are_named_and_never_compared(tmp_path):
    path = saved(tmp_path, "x,y\n" + "".join(f"{n % 36}.5 {'kg' if n % 9 else 'lb'},{n}.1\n" for n in range(72)))
    assert "x mixes the units kg, lb" in str(load(path)[1].notes)
    with pytest.raises(InputError, match=r"row 2.*another unit than 'kg'"):
        load(path, "types.x=number")


def test_a_count_with_a_rare_top_value_is_regression_and_a_long_label_is_held_once(tmp_path):
    counts = [0] * 300 + [1] * 150 + [2] * 50 + [3] * 12 + [7]
    assert not load(saved(tmp_path, "x,y\n" + "".join(f"0.5,{n}\n" for n in counts)))[2].rows.is_classification
    labels = ["a", "b"] * 1000 + ["w" * 3000]
    y = load(saved(tmp_path, "x,y\n" + "".join(f"0.5,{label}\n" for label in labels)))[2].rows.y
    assert y.tolist() == labels and y.nbytes < 100_000
