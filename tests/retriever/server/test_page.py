"""The page in a real Chromium."""

import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from retriever import Retriever

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[offline])


@pytest.fixture
def blank(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@pytest.fixture
def page(blank, shared):
    asked = []
    blank.on("request", lambda request: asked.append(request.url))
    blank.goto(shared.url)
    expect(blank.locator("#status")).to_contain_text("Search")
    yield blank
    assert all(url.startswith(shared.url) for url in asked)


def search(page, query):
    page.get_by_role("searchbox").fill(query)
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text(f"for “{query}”")
    return page.locator(".hit")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def titles(page):
    return page.locator(".hit h2")


def test_a_low_hit_marked_relevant_rises_after_learning(page, shared):
    hits = search(page, "card payment")
    before = titles(page).all_inner_texts()
    assert before == [hit.title for hit in Retriever.open(shared.folder).search("card payment")]
    button(hits.nth(7), "Relevant").click()
    button(hits.first, "Not relevant").click()
    button(page, "Learn from feedback").click()

    expect(page.locator("#learned")).to_contain_text(re.compile(r"Learned\. \d+ hits? rose"))
    expect(titles(page).first).to_have_text(before[7])
    expect(hits.first).to_contain_text("up from 8")
    assert before[0] not in titles(page).all_inner_texts()
    button(hits.first, "Why here?").click()
    expect(hits.first.get_by_role("table")).to_contain_text("Feedback")

    page.reload()
    expect(button(hits.first, "Relevant")).to_have_attribute("aria-pressed", "true")
    with page.expect_download() as download:
        button(page, "qrels").click()
    assert download.value.path().read_text() == shared.http.get("/feedback/qrels").text


def test_markup_shows_as_text(page):
    hit = search(page, "bold zebra").first
    expect(hit.locator("h2")).to_have_text("<script>window.hacked = 1</script>")
    expect(hit).to_contain_text("<img src=x onerror='window.hacked = 1'> zebra &amp; <b>bold</b>")
    expect(hit).to_contain_text("<i>tag</i>: <u>value</u>")
    expect(hit.locator("mark")).to_have_text(["zebra", "bold"])  # after two emoji
    expect(page.get_by_label("<i>tag</i>")).to_contain_text("<u>value</u>")
    hit.locator("h2 button").click()
    expect(page.get_by_role("dialog")).to_contain_text("<b>bold</b>")
    page.keyboard.press("Escape")
    search(page, "<b>zebra</b>")
    assert page.locator("body :is(img, script, b, i, u)").count() == 0
    assert page.evaluate("window.hacked") is None


def test_filters_narrow_the_hits_and_back_undoes_them(page):
    hits = search(page, "change")
    everything = titles(page).all_inner_texts()
    page.get_by_label("folder").select_option("shipping")
    expect(hits.filter(has_not_text="folder: shipping")).to_have_count(0)
    assert hits.count()
    page.go_back()
    expect(titles(page)).to_have_text(everything)

    search(page, "zebra")
    page.get_by_label("year from").fill("2020")
    page.keyboard.press("Enter")
    expect(titles(page)).to_have_text(["new"])
    page.reload()
    expect(titles(page)).to_have_text(["new"])

    page.get_by_label("year from").fill("")
    page.get_by_label("seen to").press_sequentially("01012020")
    expect(titles(page)).to_have_text(["old"])


def test_it_works_by_keyboard_alone(page, shared):
    keys, hits, library = page.keyboard, page.locator(".hit"), Retriever.open(shared.folder)
    keys.type("parcel\n")
    expect(hits).not_to_have_count(0)
    second = library.search("parcel")[1]
    keys.press("ArrowDown")
    keys.press("ArrowDown")
    keys.press("r")
    expect(hits.nth(1).locator("[aria-pressed=true]")).to_have_text("Relevant")
    assert library.feedback()["parcel"] == {second.id: 1}
    keys.type("nn")  # the second takes the verdict back
    expect(hits.nth(1).locator("[aria-pressed=true]")).to_have_count(0)
    assert "parcel" not in library.feedback()

    keys.press("w")
    expect(hits.nth(1).get_by_role("table")).to_contain_text("parcel")
    keys.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text(second.text)
    keys.press("Escape")
    keys.press("m")
    expect(titles(page)).to_have_text([hit.title for hit in library.similar(second.id)])
    keys.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_more_hits_can_be_shown(page):
    hits = search(page, "card parcel password screen")
    expect(hits).to_have_count(10)
    button(page, "Show more").click()
    expect(hits.nth(10)).to_be_focused()


def test_it_fits_a_phone_and_follows_dark_mode(page):
    page.set_viewport_size({"width": 320, "height": 640})
    button(search(page, "zebra").first, "Why here?").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    def lightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour)))

    assert lightness("dark") < 50 < 200 < lightness("light")


def test_it_asks_for_the_token_and_says_when_the_server_is_gone(blank, serve, folder):
    served = serve(folder, token="right")
    blank.goto(f"{served.url}/#q=refund")
    blank.get_by_label("token").fill("wrong")
    blank.keyboard.press("Enter")
    expect(blank.get_by_role("alert")).to_contain_text("not the server’s token")
    blank.get_by_label("token").fill("right")
    blank.keyboard.press("Enter")
    expect(titles(blank).first).to_have_text("Refunds")

    served.process.kill()
    button(blank.locator(".hit").first, "Relevant").click()
    expect(blank.get_by_role("alert")).to_contain_text("does not answer")
    expect(blank.locator("[aria-pressed=true]")).to_have_count(0)


def test_another_sites_page_can_neither_read_nor_write(blank, shared, tmp_path):
    before = shared.http.get("/health").json()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        blank.goto(f"http://127.0.0.1:{other.server_port}")
        other.shutdown()
    outcomes = blank.evaluate(
        """url => Promise.allSettled([
            fetch(`${url}/documents?id=old`),
            fetch(`${url}/documents?id=old`, {method: "DELETE"}),
            fetch(`${url}/learn`, {method: "POST", mode: "no-cors"}),
        ]).then(all => all.map(each => each.status))""",
        shared.url,
    )
    assert outcomes == ["rejected"] * 3
    assert shared.http.get("/health").json() == before
