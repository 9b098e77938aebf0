"""What one line of a text file is, and holds."""

import csv
import re

BLANKS = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None"]  # cells that stand for no value

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
# Thousands marks, where a decimal mark of another kind shows that they are.
_GROUPED = re.compile(r"[-+]?\d{1,3}([,.'\u2019 \xa0\u202f])\d{3}(\1\d{3})*(?!\1)[.,]\d+")
_COMMENT = re.compile(r"\s*(//|%|#(?!N/A|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!))")  # not a spreadsheet's error
_COUNT = re.compile(r'[\s"]*(\d+)[\s,;"]*')


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def grouping_mark(cell: str) -> str | None:
    return match[1] if (match := _GROUPED.fullmatch(cell)) else None


def without_grouping(cell: str, mark: str) -> str:
    is_grouped = re.match(rf"[-+]?\d{{1,3}}({re.escape(mark)}\d{{3}})+([^\d{re.escape(mark)}]\d+)?$", cell)
    return cell.replace(mark, "") if is_grouped else cell


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def is_filler(line: str) -> bool:
    """A comment, or a row with nothing in it."""
    return not line.strip(' \t,;"') or is_comment(line)


def count_in(line: str) -> int | None:
    return int(match[1]) if (match := _COUNT.fullmatch(line)) else None


def cells_of(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def with_plain_line_ends(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def lines_of(data: bytes, lines_before: int = 0) -> list[str]:
    try:
        return data.decode("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + lines_before + 1
        raise ValueError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
