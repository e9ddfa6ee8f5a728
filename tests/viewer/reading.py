"""Reads what a viewer has on the screen."""

from playwright.sync_api import expect

_MEASURE = """viewports => viewports.map(viewport => {
  const frame = viewport.getBoundingClientRect();
  const all = selector => [...viewport.querySelectorAll(selector)];
  const isInside = element => {
    const rect = element.getBoundingClientRect();
    const [x, y] = [rect.x + rect.width / 2, rect.y + rect.height / 2];
    return frame.left < x && x < frame.right && frame.top < y && y < frame.bottom;
  };
  const size = text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a;
  const [boxes, marked] = [all(".box:not(.gap)"), all(".box:is(.removed, .added, .changed)")];
  return {
    label: Math.min(99, ...all(".graph text").map(size)),
    boxes: boxes.length,
    seen: boxes.filter(isInside).length,
    marked: marked.length,
    marked_seen: marked.filter(isInside).length,
    signs: all(".outside:not([hidden])").length,
  };
})"""


def at(page, title):
    expect(page.locator(".heading h2")).to_have_text(title)


def box(page, text, role=""):
    return page.locator(f".world .box{role}", has=page.locator("text", has_text=text)).first


def places(page):
    return [world.get_attribute("transform") for world in page.locator(".world").all()]


def measure(page):
    """For each viewport: its smallest label in pixels, and how many of its boxes are in sight."""
    return page.locator(".viewport").evaluate_all(_MEASURE)


def assert_readable(page):
    """Labels are 11 px or more, each side shows its change, and what lies outside has a sign."""
    for side in measure(page):
        where = page.locator(".heading h2").text_content(), side
        assert side["label"] >= 10.99, where
        assert side["seen"] or not side["boxes"], where
        assert side["marked_seen"] or not side["marked"], where
        assert side["signs"] or side["seen"] == side["boxes"], where
