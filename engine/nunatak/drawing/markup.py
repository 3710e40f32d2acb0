"""The pieces of HTML that the drawings are made of.

JupyterLab strips SVG and style sheets from a notebook that is not trusted, so shapes are boxes with
inline styles. Text takes the page's colour, and fills show on light and dark alike.
"""

import html
from collections.abc import Iterable, Sequence

from nunatak.drawing.wording import shown

BLUE, ORANGE, GREEN, GREY = "#3f8ad8", "#e2711d", "#2f9e68", "#8a8f98"
RULE = "#8a8f9866"
TINT = "2e"  # after a colour, makes it faint enough to lie behind text


class Html(str):
    """Markup that we made. Any other string is text, and is escaped on its way in."""

    __slots__ = ()


def join(parts: Iterable[str]) -> Html:
    return Html("".join(p if isinstance(p, Html) else html.escape(shown(p)) for p in parts))


def tag(name: str, style: str, *content: str, **attributes: str) -> Html:
    pairs = {"style": style, **attributes}.items()
    written = "".join(f' {key}="{html.escape(shown(value))}"' for key, value in pairs if value)
    return Html(f"<{name}{written}>{join(content)}</{name}>")


def figure(title: str, *content: str) -> Html:
    head = tag("div", "font-size:16px;font-weight:600;margin:4px 0 8px", title)
    style = "font-family:system-ui,sans-serif;font-size:13px;line-height:1.4;max-width:980px"
    # The classes keep MathJax from typesetting what lies between two dollar signs.
    classes = {"class": "nunatak-drawing tex2jax_ignore mathjax_ignore"}
    return tag(
        "div", f"{style};overflow-x:auto;overflow-wrap:break-word", head, *content, **classes
    )


def heading(text: str, remark: str = "") -> Html:
    return tag("div", "margin:16px 0 4px", bold(text), faint(f" · {remark}" if remark else ""))


def bold(*content: str) -> Html:
    return tag("b", "", *content)


def faint(*content: str, title: str = "") -> Html:
    return tag("span", "opacity:0.7", *content, title=title)


def fixed(text: str) -> Html:
    return tag("span", "font-family:monospace;font-size:12px", text)


def note(*content: str) -> Html:
    return tag("div", "margin:6px 0;font-size:12px;opacity:0.7", *content)


def pill(text: str, colour: str, title: str = "") -> Html:
    style = (
        f"display:inline-block;margin:1px 4px 1px 0;padding:0 7px;border:1px solid {colour};"
        f"border-radius:9px;background-color:{colour}{TINT};font-size:12px;white-space:nowrap"
    )
    return tag("span", style, text, title=title)


def callout(colour: str, *content: str) -> Html:
    style = f"margin:4px 0;padding:5px 10px;border-left:3px solid {colour}"
    return tag("div", f"{style};background-color:{colour}{TINT}", *content)


def tiles(figures: Iterable[tuple[str, str]]) -> Html:
    """Headline figures, each over its caption."""
    style = "display:inline-block;margin:0 28px 6px 0;vertical-align:top"
    boxes = (
        tag("div", style, tag("div", "font-size:19px", value), faint(caption))
        for value, caption in figures
    )
    return tag("div", "", *boxes)


def bar(part: float, whole: float, colour: str, width: int = 140, flagged: float = 0) -> Html:
    """Anything above zero shows. So much of the part as is `flagged` is orange."""
    pieces = []
    for amount, fill in ((flagged, ORANGE), (part - flagged, colour)):
        if amount > 0 and whole > 0:
            length = max(1.0, (width - 1) * min(1.0, amount / whole))
            box = f"float:left;height:10px;width:{length:.1f}px"
            pieces.append(tag("span", f"{box};background-color:{fill}"))
    track = f"display:inline-block;height:10px;width:{width}px;background-color:{GREY}22"
    return tag("span", track, *pieces)


def one_line(*content: str, title: str = "") -> Html:
    """Cut where its cell ends. The title shows on hover."""
    style = "white-space:nowrap;overflow:hidden;text-overflow:ellipsis"
    return tag("div", style, *content, title=title)


def cell(*content: str, style: str = "") -> Html:
    usual = "padding:3px 8px;border:none;text-align:left;vertical-align:middle;max-width:none"
    return tag("td", f"{usual};{style}".rstrip(";"), *content)


def number(*content: str) -> Html:
    return cell(*content, style="text-align:right;white-space:nowrap")


def row(*cells: Html, colour: str = "") -> Html:
    background = colour + TINT if colour else "transparent"
    return tag("tr", f"border:none;background-color:{background}", *cells)


def table(headers: Sequence[str], rows: Iterable[Html], wide: bool = False) -> Html:
    """A header that starts with > stands to the right."""
    usual = f"padding:3px 8px;border:none;border-bottom:1px solid {RULE};font-weight:normal"
    heads = [
        tag(
            "th",
            f"{usual};white-space:nowrap;text-align:{'right' if text[:1] == '>' else 'left'}",
            faint(text.removeprefix(">")),
        )
        for text in headers
    ]
    style = "border-collapse:collapse;table-layout:auto;margin:0;border:none;font-size:13px"
    body = tag("tbody", "", row(*heads) if heads else "", *rows)
    return tag("table", f"{style};width:{'100%' if wide else 'auto'}", body)


def shape(left: int, style: str) -> Html:
    """A line or a dot, placed within a cell whose position is relative."""
    return tag("span", f"position:absolute;box-sizing:border-box;left:{left}px;{style}")
