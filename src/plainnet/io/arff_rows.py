"""The rows of an ARFF file, dense or sparse, as a list of their values."""

import re

import polars as pl

from plainnet.support.errors import InputError

QUOTED = r"""'(?:\\.|[^\\'\n])*'|"(?:\\.|[^\\"\n])*\""""

_WEIGHT = r"\{\s*[^\s,{}]+\s*\}"
# A percent sign starts a comment, but not where it plainly belongs to a value, as in 50% and 5%-10%.
_BARE = r"""[^\s,{}%'"](?:[^\s,{}%]|%[-+0-9])*(?:%(?:[,\t]|$))?"""
# Commas, tabs and spaces all separate values. The last choice catches a quote that is never closed.
_TOKEN = rf"""{QUOTED}|%.*|{_WEIGHT}|{_BARE}|[{{}}'"]"""
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


def read_values(body: str, first_line: int, attributes: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows and the values of the text after @data.

    Each row has its `line`, and its `weight` or null. Each value has its `row`, the position of its
    `attribute`, and its `text`, which is null for a gap. A sparse row lists only some of its values.
    """
    token = pl.col("token")
    lines = pl.Series([body]).str.split("\n")[0].str.strip_chars()
    rows = pl.DataFrame({"token": lines.str.extract_all(_TOKEN)}).with_row_index("line", first_line)
    rows = _take_last(rows, "comment", "^%").filter(token.list.len() > 0).with_row_index("row")
    rows = _take_last(rows, "written_weight", f"^{_WEIGHT}$").with_columns(
        weight=pl.col("written_weight").str.strip_chars("{} \t").cast(pl.Float64, strict=False),
        sparse=token.list.first().eq_missing("{"),
    )
    weighable = pl.col("weight").is_finite() & (pl.col("weight") >= 0)
    unweighable = pl.col("written_weight").is_not_null() & ~weighable.fill_null(False)
    refuse_first(rows.filter(unweighable), "its weight is not a number of 0 or more")
    values = pl.concat(
        [
            _dense_values(rows.filter(~pl.col("sparse")), attributes),
            _sparse_values(rows.filter("sparse"), attributes),
        ]
    )
    refuse_first(values.filter(token.is_in(["'", '"', "{", "}"])), "a quote or a brace is not closed")
    return rows.select("line", "weight"), values.select("row", "attribute", text=_texts(values["token"]))


def refuse_first(faulty: pl.DataFrame, fault: str) -> None:
    """Stop at the first `line` of these, if there is any."""
    if faulty.height:
        raise InputError(f"Line {faulty['line'].min()!s} is not valid ARFF: {fault}.")


def unquoted(word: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)

    if not word.startswith(("'", '"')):
        return word.strip()
    # Java escapes a rare character as two halves, which UTF-16 joins.
    return _ESCAPE.sub(character, word[1:-1]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _take_last(rows: pl.DataFrame, name: str, pattern: str) -> pl.DataFrame:
    """Move each row's last token, if it matches, to a column of this name."""
    tokens = pl.col("token").list
    matches = tokens.last().str.contains(pattern).fill_null(False)
    return rows.with_columns(
        pl.when(matches).then(tokens.last()).alias(name), tokens.head(tokens.len() - matches)
    )


def _dense_values(rows: pl.DataFrame, attributes: int) -> pl.DataFrame:
    refuse_first(
        rows.filter(pl.col("token").list.len() != attributes),
        f"a row needs one value for each of the {attributes} attributes, with ? for a gap, and quotes "
        "around a value that has a space or a percent sign",
    )
    values = rows.select("row", "line", "token").explode("token", empty_as_null=False)
    return values.with_columns(attribute=pl.int_range(pl.len()) % attributes)


def _sparse_values(rows: pl.DataFrame, attributes: int) -> pl.DataFrame:
    tokens, attribute = pl.col("token").list, pl.col("attribute")
    fault = (
        f"a sparse row needs a position from 0 to {attributes - 1} before each value, as in {{0 red, 2 1.5}}"
    )
    refuse_first(rows.filter((tokens.last() != "}") | (tokens.len() % 2 == 1)), fault)
    pairs = rows.select("row", "line", tokens.slice(1, tokens.len() - 2)).explode(
        "token", empty_as_null=False
    )
    positions = pairs["token"].gather_every(2).cast(pl.Int64, strict=False)
    values = pairs.gather_every(2, offset=1).with_columns(attribute=positions)
    refuse_first(values.filter(~attribute.is_between(0, attributes - 1).fill_null(False)), fault)
    repeated = (pl.col("row").cast(pl.Int64) * attributes + attribute).is_duplicated()
    refuse_first(values.filter(repeated), "it gives one attribute two values")
    return values


def _texts(tokens: pl.Series) -> pl.Series:
    token = pl.col("token")
    is_quoted = token.str.starts_with("'") | token.str.starts_with('"')
    inside = token.str.slice(1, token.str.len_chars() - 2)
    bare = pl.when(token != "?").then(token.str.strip_chars_end(",\t"))
    texts = tokens.to_frame().select(pl.when(is_quoted).then(inside).otherwise(bare)).to_series()
    escaped = tokens.str.contains(r"""^['"].*\\""").arg_true()
    return texts.scatter(
        escaped, pl.Series([unquoted(word) for word in tokens.gather(escaped)], dtype=pl.String)
    )
