"""The report in a real browser."""

import shutil
from itertools import combinations, groupby

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

# Each figure is parsed as SVG and laid out in the page, to read its text and where that text lands.
FIGURE_TEXTS = """() => [...document.images].flatMap(image => {
    const bytes = Uint8Array.from(atob(image.src.split(',')[1]), c => c.charCodeAt(0));
    const parsed = new DOMParser().parseFromString(new TextDecoder().decode(bytes), 'image/svg+xml');
    const svg = document.body.appendChild(parsed.documentElement);
    const figure = image.closest('figure').id, frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll('text')].map(text => {
        const box = text.getBoundingClientRect();
        const inside = box.left >= frame.left - 1 && box.right <= frame.right + 1
            && box.top >= frame.top - 1 && box.bottom <= frame.bottom + 1;
        const {left, right, top, bottom} = box, isSlanted = /rotate\\(-38/.test(text.getAttribute('transform'));
        return {text: text.textContent, inside, left, right, top, bottom, isSlanted, figure};
    });
    svg.remove();
    return texts;
})"""


@pytest.fixture(scope="module")
def opened(hostile, tmp_path_factory):
    """The page with every fold open, and all that it requested or complained of."""
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_bytes(hostile[1].files["report.html"])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(offline=True)
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        yield page, [event for event in events if event != path.as_uri() and not event.startswith("data:")]
        browser.close()


def test_every_figure_renders(opened, hostile):
    widths = opened[0].evaluate("[...document.images].map(image => image.complete && image.naturalWidth)")
    assert len(widths) == sum(path.endswith(".pdf") for path in hostile[1].files)
    assert all(widths)


def test_nothing_is_requested_or_run(opened):
    page, events = opened
    assert events == []
    assert page.locator("script").count() == 0


def test_it_opens_short_with_one_figure_and_prints_whole(opened):
    page, _ = opened
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = false)")
    n_visible = "[...document.images].filter(image => image.checkVisibility()).length"
    try:
        assert len(page.evaluate("document.body.innerText").split()) < 1500
        assert page.evaluate(n_visible) == 1
        page.emulate_media(media="print")
        assert page.evaluate(n_visible) == page.locator("img").count()
    finally:
        page.emulate_media(media="screen")
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")


@pytest.mark.parametrize("width", [375, 900, 1250, 1600])
def test_the_page_never_overflows(opened, width):
    page, _ = opened
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_main_figure_fits_a_phone(opened):
    page, _ = opened
    page.set_viewport_size({"width": 375, "height": 800})
    page.wait_for_function("() => (image => image.currentSrc != image.src)(document.querySelector('header img'))")
    assert page.locator("header img").bounding_box()["width"] <= 375
    page.set_viewport_size({"width": 1280, "height": 800})


def test_no_text_leaves_its_figure(opened):
    texts = opened[0].evaluate(FIGURE_TEXTS)
    assert texts
    assert [text for text in texts if not text["inside"]] == []


def test_no_text_overlaps_another(opened):
    upright = [text for text in opened[0].evaluate(FIGURE_TEXTS) if text["text"] and not text["isSlanted"]]
    for figure, texts in groupby(upright, lambda text: text["figure"]):
        for a, b in combinations(texts, 2):
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert min(across, down) < 2, (figure, a["text"], b["text"])


def test_hostile_strings_stay_text(opened, hostile):
    page, _ = opened
    tables, _ = hostile
    assert page.locator("h1").text_content() == tables.study
    assert page.locator(".note").all_text_contents()[-5:] == tables.hostile[:5]
    assert set(tables.hostile) <= set(page.locator("td").all_text_contents())
    drawn = {text["text"] for text in page.evaluate(FIGURE_TEXTS)}
    assert set(tables.hostile[:-1]) <= drawn


def test_no_table_is_cut_off_on_a_laptop(opened):
    page, _ = opened
    page.set_viewport_size({"width": 1280, "height": 800})
    cut = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).map(box => box.parentElement.id)"
    assert page.locator(".scroll").evaluate_all(cut) == []
