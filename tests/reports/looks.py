"""Questions about how a page is drawn."""

# The lowest contrast ratio (WCAG) between any text and what is behind it.
LEAST_CONTRAST = """() => {
  const light = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((n) => n / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("main :not(svg *)")]
    .filter((e) => [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim()))
    .map((e) => light(getComputedStyle(e).color) / light(behind(e)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def assert_readable_on_a_phone(visit, html):
    backgrounds = set()
    for scheme in ("light", "dark"):
        page = visit(html, width=360, color_scheme=scheme)
        page.evaluate("document.querySelectorAll('details').forEach((d) => (d.open = true))")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def names(page):
    """Of the rows that the filters leave."""
    return page.evaluate(
        """[...document.querySelectorAll('.row:not([hidden]) .name')]
        .map((name) => [...name.childNodes].filter((n) => n.nodeName !== 'SMALL'))
        .map((nodes) => nodes.map((n) => n.textContent).join('').trim())"""
    )
