"""Tables as plain text and as HTML. The HTML takes its colours from the page, so it suits any theme."""

from collections.abc import Iterable
from datetime import datetime
from html import escape
from unicodedata import combining, east_asian_width

from ebbtide import _core
from ebbtide._text import moment

SHOWN_ROWS = 12
_CELL_WIDTH = 60
_GAP = "…"


def text_table(table: _core.Table) -> str:
    if not table.columns:
        return ""
    lines = [[_clipped(name) for name, _ in table.columns], *_cells(table)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    pads = [str.rjust if is_number(kind) else str.ljust for _, kind in table.columns]
    padded = (
        [pad(cell, width + len(cell) - _width(cell)) for pad, cell, width in zip(pads, line, widths, strict=True)]
        for line in lines
    )
    return "\n".join("  ".join(line).rstrip() for line in padded)


def _width(text: str) -> int:
    """How many columns of a terminal the text takes."""
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text if not combining(letter))


def html_table(table: _core.Table) -> str:
    if not table.columns:
        return ""
    headings = [f"{escape(name)}<br>{_faint(kind)}" for name, kind in table.columns]
    return html_grid(headings, _cells(table), ["right" if is_number(kind) else "left" for _, kind in table.columns])


def html_grid(markup: Iterable[str], rows: Iterable[Iterable[str]], sides: list[str]) -> str:
    """A table of text under headings that are already markup."""

    def line(tag: str, cells: Iterable[str]) -> str:
        pairs = zip(sides, cells, strict=True)
        return f"<tr>{''.join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in pairs)}</tr>"

    body = "".join(line("td", map(escape, cells)) for cells in rows)
    return f'<table style="margin:0.4em 0"><thead>{line("th", markup)}</thead><tbody>{body}</tbody></table>'


def html_note(text: str) -> str:
    return f'<div style="margin:0.4em 0">{escape(text)}</div>'


def html_code(text: str) -> str:
    return f'<pre style="margin:0.4em 0;font-family:monospace;white-space:pre-wrap">{escape(text)}</pre>'


def html_folded(summary: str, content: str) -> str:
    style = "margin:0.4em 0;padding-left:0.6em;border-left:3px solid #d9822b"
    return f'<details style="{style}"><summary style="cursor:pointer">{escape(summary)}</summary>{content}</details>'


def html_block(*parts: str) -> str:
    """The classes keep MathJax from setting the text between two dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _faint(text: str) -> str:
    return f'<span style="font-weight:normal;opacity:0.65">{escape(text)}</span>'


def is_number(kind: str) -> bool:
    return kind.startswith(("int", "uint", "float", "double", "decimal"))


def _cells(table: _core.Table) -> list[list[str]]:
    """Every row of a short table, and both ends of a long one."""
    if len(table) > SHOWN_ROWS:
        half = SHOWN_ROWS // 2 - 1
        return [
            *_cells(table.slice(0, half)),
            [_GAP] * len(table.columns),
            *_cells(table.slice(len(table) - half, half)),
        ]
    return [[_cell(row[name]) for name, _ in table.columns] for row in table.to_list()]


def _cell(value: object) -> str:
    match value:
        case None:
            return "null"
        case float():
            return repr(float(f"{value:.10g}")) if abs(value) < 1e6 else repr(round(value, 4))
        case datetime():
            return moment(value)
        case _:
            return _clipped(str(value))


def _clipped(text: str) -> str:
    shown = text[: _CELL_WIDTH - 1] + _GAP if len(text) > _CELL_WIDTH else text
    return shown if shown.isprintable() else repr(shown)[1:-1]
