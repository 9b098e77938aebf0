"""Delimited text as people save it."""

import numpy as np
import pytest

import pcl_kernels as pk

CLEAN = "x,y,z,intensity\n1.5,-2.25,3,10\n515384.825,5.5,6,20\n7.5,8,9.75,30\n"
ROWS = [[1.5, -2.25, 3, 10], [515384.825, 5.5, 6, 20], [7.5, 8, 9.75, 30]]
BODY = CLEAN.partition("\n")[2]

SAME_AS_CLEAN = {
    "clean": CLEAN,
    "no header": BODY,
    "no last line end": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "tabs and spaces": CLEAN.replace(",", " \t"),
    "padded": CLEAN.replace(",", " , "),
    "upper case": CLEAN.upper(),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "BOM, no header": "\ufeff" + BODY,
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "rows of commas": CLEAN + ",,,\n,,,\n",
    "title": "Survey of plot 7,,,\nTaken on 2024 01 05 at noon\n\n" + CLEAN,
    "title, no header": "Survey of plot 7\n" + BODY,
    "count": "3\n" + BODY,
    "count and header": "3\n" + CLEAN,
    "two counted scans": "1\n" + BODY.replace("10\n", "10\n2\n"),
    "comments": "# made by hand\n//X,Y,Z,Intensity\n" + BODY.replace("20\n", "20\n# a pause\n"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "closing delimiters": CLEAN.replace("\n", ",\n"),
    "closing delimiters below the header": "x,y,z,intensity\n" + BODY.replace("\n", ",\n"),
    "survey names": "Easting (m),Northing (m),Elevation [m],Intensity\n" + BODY,
    "units between spaces": "X (m) Y (m) Z (m) Intensity\n" + BODY.replace(",", " "),
    "a row of units": "x,y,z,intensity\nm,m,m,count\n" + BODY,
    "thousands marks": CLEAN.replace("515384.825", '"515,384.825"'),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("515384", "515.384"),
    "thousands spaces": CLEAN.replace(",", ";").replace(".", ",").replace("515384", "515\xa0384"),
    "other order": "intensity,z,y,x\n" + "".join(",".join(map(str, row[::-1])) + "\n" for row in ROWS),
}

REFUSED = {
    "short row": (CLEAN + "1,2\n", "line 5 has 2 values"),
    "short first row": ("1.5,2\n" + BODY, "line 1 has 2 values"),
    "word in first row": ("1.5,oak,3,4\n" + BODY, "line 1 has 'oak'"),
    "word": (CLEAN.replace("5.5", "oak"), "line 3 has 'oak'"),
    "spreadsheet error": (CLEAN.replace("7.5", "#DIV/0!"), "line 4 has '#DIV/0!'"),
    "blank coordinate": (CLEAN.replace("5.5", ""), "point 2 lacks"),
    "wrong count": ("4\n" + BODY, "says 4 points, but 3"),
    "two decimal marks": (CLEAN.replace(",", ";").replace("5.5", "5,5"), "decimal mark"),
    "thousands or decimals": ("1,234\t5,678\t9,012\n", "decimals or thousands"),
    "no axes": ("lat,lon,height,i\n" + BODY, r"lat, lon.*--columns"),
    "too few names": ("x,y,z\n1,2,3,4,5\n", "all 5 columns"),
    "one name short": ("x,y,z\n" + BODY, "--columns"),
    "point numbers": ("1,5.5,6,7\n2,5.5,6,8\n3,5.5,6,9\n", "counts the rows"),
    "pandas' column numbers": ("0,1,2,3\n" + BODY, "pandas"),
    "pandas' default header": (",0,1,2\n0,1.5,2,3\n", "--columns"),
    "other names, in a comment": ("# time lon lat alt\n" + BODY.replace(",", " "), "--columns"),
    "other names, with spaces": ("Point ID Easting Northing Height\n" + BODY.replace(",", " "), "--columns"),
    "other names, closing delimiters": ("p,a,b,c\n" + BODY.replace("\n", ",\n"), "--columns"),
    "damaged row below the header": (CLEAN.replace("1.5,-2.25,3", "#REF!,#REF!,#REF!"), "line 2 has '#REF!'"),
    "names like comments": ("name,x,y,z\n#1,1,2,3\nB,4,5,6\n", "line 2 could be a comment"),
    "prose": ("Dear all,\nthe scans are late.\n", "three numbers"),
}


def read(tmp_path, text, name="a.csv", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return pk.read(tmp_path / name, **options)


@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_a_dialect_gives_the_clean_files_result(tmp_path, text):
    cloud = read(tmp_path, text)
    assert (list(cloud.fields), cloud.array("intensity").tolist()) == (["intensity"], ROWS)


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_an_unclear_file_gives_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"a\.csv: .*{message}"):
        read(tmp_path, text)


def test_other_encodings_are_named(tmp_path):
    with pytest.raises(ValueError, match="save the file as UTF-8"):
        read(tmp_path, CLEAN.encode("utf-16"))


def test_columns_name_a_file_that_does_not_name_its_axes(tmp_path):
    for header in ("", "P,N,E,H\n"):
        cloud = read(tmp_path, header + "1,5,6,7\n2,5,6,8\n3,5,6,9\n", columns=["id", "y", "x", "z"])
        assert cloud.array("id")[0].tolist() == [6, 5, 7, 1]


def test_missing_values_are_nan_and_keep_their_rows(tmp_path):
    cloud = read(tmp_path, "x,y,z,i\nNA,NA,NA,1\n1,2,3,\n,,,4\n")
    nan = np.nan
    np.testing.assert_array_equal(cloud.array("i"), [[nan, nan, nan, 1], [1, 2, 3, nan], [nan, nan, nan, 4]])


def test_a_fault_far_into_a_file_is_found(tmp_path):
    assert read(tmp_path, "1 2 3\n" * 300_000 + "1.5  2 3\n").xyz[-1].tolist() == [1.5, 2, 3]
    with pytest.raises(ValueError, match="line 300001 has 'x'"):
        read(tmp_path, "1 2 3\n" * 300_000 + "x 2 3\n")


def test_pts_columns_have_leicas_names(tmp_path):
    cloud = read(tmp_path, "1\n1 2 3 -1035 97 59 38\n", "a.pts")
    assert list(cloud.fields) == ["intensity", "red", "green", "blue"]


@pytest.mark.parametrize("start", ["# c\n" * 30_000, "\n" * 70_000, "1 2 3" + " " * 70_000 + "\n"], ids=len)
def test_points_that_start_too_far_in_are_not_taken_for_none(tmp_path, start):
    (path := tmp_path / "late.xyz").write_text(f"{start}4 5 6\n")
    with pytest.raises(ValueError, match="no whole row"):
        pk.read(path)


def test_spaces_within_quoted_text_stay(tmp_path):
    (path := tmp_path / "named.xyz").write_text('x y z n\n1 2 3 a\n4 5 6 "a  b"\n')
    assert pk.read(path)["n"].tolist() == ["a", "a  b"]
