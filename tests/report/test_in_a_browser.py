"""The report as Chromium lays it out: on a desktop, on a phone, in dark mode and on paper."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import cvdist

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")]
LABELS = [f"Réclamation concernant la facturation du service numéro {number}" for number in range(26)]
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
STICKING_OUT = """() => [...document.querySelectorAll("table, pre, figure, p")]
    .filter(part => Math.max(part.getBoundingClientRect().right, part.scrollWidth) > innerWidth + 1).length"""


@pytest.fixture(scope="module")
def open_page(tmp_path_factory):
    rng = np.random.default_rng(0)
    codes = rng.integers(26, size=900)
    X = rng.normal(size=(26, 4))[np.minimum(codes, 24)] + rng.normal(0, 0.3, (900, 4))  # the last two are alike
    grid = {
        "m__n_neighbors": [-1, -2, *range(1, 15)],
        "scale": [StandardScaler(with_mean=False), MinMaxScaler((-5, 5), clip=True)],
    }
    model = Pipeline([("scale", StandardScaler()), ("m", KNeighborsClassifier())])
    result = cvdist.tune(model, grid, X, np.array(LABELS)[codes], race=True, n_jobs=1)
    path = result.report(tmp_path_factory.mktemp("report") / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)

        def opened(width=1200, **media):
            page = browser.new_page(viewport={"width": width, "height": 900})
            page.emulate_media(**media)
            page.goto(path.as_uri())
            return page

        yield opened
        browser.close()


def test_long_labels_stay_whole_and_what_is_left_out_is_said(open_page):
    page = open_page()
    rows = page.locator("figure:has-text('Confusion matrix') th:first-child").all_inner_texts()[1:]
    assert [row.partition(". ")[2] for row in rows] == sorted(LABELS)
    assert (
        LABELS[24] in page.locator("ol li").first.inner_text()
        and LABELS[25] in page.locator("ol li").first.inner_text()
    )
    roc = page.locator("figure:has-text('ROC')")
    assert "the 18 rarest are left out" in roc.inner_text() and roc.locator("li").first.inner_text()[2:] in LABELS
    assert "MinMaxScaler(clip=True, feature_range=(-5, 5))" in page.locator(".plots").first.inner_text()
    assert all(svg.bounding_box()["height"] > 60 for svg in page.locator(".plots svg").all())


def test_the_leaderboard_says_that_it_goes_on_gives_each_cause_and_sorts(open_page):
    page = open_page()
    rows = page.locator("#leaderboard tbody tr:visible")
    assert rows.count() == 15
    page.get_by_text("Show all 32 rows").click()
    texts = rows.all_inner_texts()
    assert len(texts) == 32 and any("raced out" in text for text in texts)
    assert all(f"Got {k} instead" in text for k in (-1, -2) for text in texts if f"n_neighbors={k}," in text)
    page.get_by_role("button", name="mean").click()
    assert rows.all_inner_texts()[0] != texts[0]


def test_a_phone_is_told_that_the_table_scrolls(open_page):
    phone = open_page(390)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390
    assert phone.get_by_text("sideways").is_visible() and not open_page().get_by_text("sideways").is_visible()


def test_on_a4_nothing_is_cut_and_the_folds_keep_their_colours(open_page):
    page = open_page(718, media="print")  # 190 mm
    assert page.evaluate(STICKING_OUT) == 0 and page.locator("#leaderboard tbody tr:visible").count() == 32
    assert page.locator(".fold .s").first.evaluate("part => getComputedStyle(part).printColorAdjust") == "exact"


def test_dark_mode_reaches_the_text_in_plots(open_page):
    def brightness(page, part, style):
        colour = page.locator(part).first.evaluate(f"part => getComputedStyle(part).{style}")
        return int(colour.partition("(")[2].partition(",")[0])

    dark, light = open_page(color_scheme="dark"), open_page(color_scheme="light")
    assert brightness(dark, "body", "backgroundColor") < 60 < 200 < brightness(dark, "svg text", "fill")
    assert brightness(light, "svg text", "fill") < 60 < 200 < brightness(light, "body", "backgroundColor")
