"""Figures and p-values as people read them."""

import re

import polars as pl

DASH = "\N{EN DASH}"


def figure(value: float | None, style: str = ".3f") -> str:
    return DASH if value is None else re.sub("^-", "\N{MINUS SIGN}", format(value, style))


def p_text(p_value: float | None) -> str:
    return "< 0.001" if p_value is not None and p_value < 0.001 else figure(p_value)


def signed(differences: pl.Series) -> pl.Series:
    shown = [None if value is None else f"{value:+z.4f}" for value in differences]
    return pl.Series(differences.name, shown, pl.String)


def p_values(values: pl.Series) -> pl.Series:
    shown = [None if value is None else p_text(value).replace(" ", "") for value in values]
    return pl.Series(values.name, shown, pl.String)
