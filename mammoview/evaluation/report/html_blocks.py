"""HTML rendering of the report. Every `str` argument is escaped; `Html` arguments are not."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NewType

from mammoview.values.search import Score

Html = NewType("Html", str)

STRICT_PROTOCOL_TITLE, PAPER_PROTOCOL_TITLE = "Strict protocol", "The paper's own protocol"

_STYLE_SHEET = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 64rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.5rem; border-bottom: 2px solid #1a1a1a }
h2, caption { break-after: avoid }
p { max-width: 50rem }
a { color: #0060a0 }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-size: 13.5px; font-variant-numeric: tabular-nums }
caption, figcaption { text-align: left; font-weight: 600; font-size: 13.5px; padding-bottom: .3rem }
th, td { text-align: left; padding: .25rem .9rem .25rem 0; border-bottom: 1px solid #ccc;
         vertical-align: top }
thead th { border-bottom-color: #1a1a1a; vertical-align: bottom }
tbody th { font-weight: normal }
figure { display: inline-block; vertical-align: top; width: 31rem; max-width: 100%;
         margin: .6rem .5rem .6rem 0 }
figure, .table, .finding { break-inside: avoid }
svg { width: 100%; height: auto }
.finding { border-left: 4px solid #0072b2; padding: .3rem .8rem; background: #f1f6fa }
@media print { body { margin: 0; font-size: 12px } table { font-size: 10px } figure { width: 48% }
               nav { display: none } .table { overflow: visible } }
"""


def render_document(
    title: str, introduction: Iterable[Html], sections: Sequence[tuple[str, Sequence[Html]]]
) -> str:
    """Return a self-contained HTML page with a table of contents. `sections` are (title, blocks) pairs."""
    links = (f'<li><a href="#part{i}">{escape(name)}</a></li>' for i, (name, _) in enumerate(sections))
    section_elements = (
        "\n".join([f'<section id="part{i}"><h2>{i + 1}. {escape(name)}</h2>', *blocks, "</section>"])
        for i, (name, blocks) in enumerate(sections)
    )
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head><meta charset="utf-8"/>',
        '<meta name="viewport" content="width=device-width, initial-scale=1"/>',
        f"<title>{escape(title)}</title><style>{_STYLE_SHEET}</style></head>",
        f"<body><h1>{escape(title)}</h1>",
        *introduction,
        f"<nav><ol>{''.join(links)}</ol></nav>",
        *section_elements,
        "</body></html>\n",
    ]
    return "\n".join(lines)


def render_paragraph(text: str) -> Html:
    """Return `text` as a paragraph."""
    return Html(f"<p>{escape(text)}</p>")


def render_conclusion(text: str) -> Html:
    """Return `text` as a highlighted paragraph."""
    return Html(f'<p class="finding">{escape(text)}</p>')


def render_skipped_notice(reason: object) -> Html:
    """Return the notice that replaces an experiment that could not run."""
    return render_conclusion(f"This experiment could not run. {reason}")


def render_table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """Return a table whose first column holds the row headers.

    The last cell of a short row spans the remaining columns.
    """
    lines = [f'<div class="table"><table><caption>{escape(caption)}</caption><thead><tr>']
    lines += [*(f'<th scope="col">{escape(name)}</th>' for name in header), "</tr></thead><tbody>"]
    for row in rows:
        name, *cells, last = (escape(str(cell)) for cell in row)
        middle = "".join(f"<td>{cell}</td>" for cell in cells)
        span = len(header) - len(row) + 1
        lines.append(f'<tr><th scope="row">{name}</th>{middle}<td colspan="{span}">{last}</td></tr>\n')
    return Html("".join(lines) + "</tbody></table></div>")


def format_interval(value: float, low: float, high: float) -> str:
    """Format a value as "0.500 (0.400 to 0.600)"."""
    return f"{value:.3f} ({low:.3f}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{high:.3f})"


def format_score(score: Score) -> str:
    """Format a score with its confidence interval."""
    return format_interval(score.value, score.low, score.high)


def format_score_and_chance(score: Score) -> tuple[str, str]:
    """Return the table cells of a score and of its chance level."""
    return format_score(score), format_number(score.chance)


def format_number(value: float | None) -> str:
    """Format `value` to three decimals, or None as an empty string."""
    return "" if value is None else f"{value:.3f}"
