"""The page in a real Chromium."""

import re
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from retriever import Retriever

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
EXAMPLE = Path(__file__).resolve().parents[3] / "docs" / "examples" / "search-box.html"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
expect.set_options(timeout=60_000)

FILLER = "Nothing here concerns the subject. " * 60
MANUAL = (
    f"# Okapi manual\n\nHello 😀.\n\n## Feeding\n\n{FILLER}\n\n## Housing\n\n{FILLER}\n\n"
    "## Grooming\n\nUse a `soft` currycomb, **gently**.\n\n```sh\ncomb --all\n```\n"
)
SIGN_IN = "Enter the main token to tune this search"
MANY_FIELDS = {"id": "wide", "text": "A giraffe."} | {f"size{n}": n for n in range(6)}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[offline])


@pytest.fixture(scope="module")
def served(serving, original, tmp_path_factory):
    folder = shutil.copytree(original, tmp_path_factory.mktemp("page") / "index")
    (manual := folder.with_name("manual.md")).write_text(MANUAL, "utf-8")
    with Retriever.open(folder) as index:
        index.add(manual)
        index.add([MANY_FIELDS])
    with serving(folder, options=["--log"]) as running:
        yield running


@pytest.fixture
def library(served):
    with Retriever.open(served.folder) as index:
        yield index


@pytest.fixture
def blank(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@pytest.fixture
def page(blank, served):
    asked = []
    blank.on("request", lambda request: asked.append(request.url))
    blank.goto(served.url)
    expect(blank.locator("#status")).to_have_text("49 documents")
    yield blank
    assert all(url.removeprefix("blob:").startswith(served.url) for url in asked)


@contextmanager
def static_site(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def search(page, query):
    page.locator("#query").fill(query)
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text(f"for “{query}”")
    expect(page.locator("#hits")).to_have_attribute("aria-busy", "false")
    return page.locator("#hits .hit")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def visit(page, view):
    page.locator("#views").get_by_role("link", name=view).click()


def titles(page):
    return page.locator("#hits h2 > a")


def titles_of(hits):
    return [hit.title or hit.id for hit in hits]


def pressed(within):
    return within.locator("[aria-pressed=true]")


def check_accessibility(page):
    """As it is, and then in dark mode on a small phone."""
    size = page.viewport_size
    for scheme, viewport in (("dark", {"width": 320, "height": 640}), ("light", size)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(viewport)
        results = Axe().run(page)
        assert results.violations_count == 0, results.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]


def test_results_come_while_typing_and_the_log_keeps_one_search_with_its_click(page, served):
    served.http.delete("/log")
    page.keyboard.type("par")
    expect(button(page.locator("#suggestions"), "parcel")).to_be_visible()
    page.keyboard.type("cle")
    expect(page.locator("#corrected")).to_contain_text("Showing results for parcel")
    check_accessibility(page)
    with page.expect_response("**/events"):
        titles(page).nth(1).click()
    visit(page, "Log")
    expect(page.locator("#log-status")).to_contain_text("1 search, of which 1 led to a click")
    expect(page.get_by_role("table", name="Commonest").locator("th")).to_have_text(["parcle"])
    check_accessibility(page)
    page.once("dialog", lambda question: question.accept())
    button(page, "Erase the log").click()
    expect(page.locator("#log-status")).to_contain_text("empty")

    visit(page, "Search")
    page.get_by_role("link", name="parcle").click()
    expect(page.locator("#status")).to_contain_text("No document holds")


def test_facets_count_and_narrow_and_sorting_orders(page, library):
    hits, expected = search(page, "change"), library.search("change", facets="folder")
    expect(page.locator("#status")).to_contain_text(f"{expected.total} results")
    counts = expected.facets["folder"]
    page.get_by_role("checkbox", name=f"shipping {counts['shipping']}").check()
    expect(hits.filter(has_not_text="folder: shipping")).to_have_count(0)
    page.get_by_role("checkbox", name=f"accounts {counts['accounts']}").check()
    expect(page.locator("#status")).to_contain_text(f"{counts['shipping'] + counts['accounts']} ")
    page.evaluate("history.go(-2)")
    expect(titles(page)).to_have_text(titles_of(expected))

    search(page, "zebra")
    page.get_by_label("Sort by").select_option(label="year, highest first")
    expect(titles(page).first).to_have_text("new")
    page.get_by_text("More filters").click()
    page.get_by_label("year to").fill("2020")
    page.keyboard.press("Enter")
    expect(titles(page)).to_have_text(["old"])


def test_the_filters_shown_are_those_applied(page, served):
    where = '{"year": {">=": 2020}, "folder": "biling", "colour": {"!=": "red"}}'
    page.goto(f"{served.url}/#{urlencode({'q': 'zebra', 'where': where})}")
    page.reload()
    chips = page.locator("#applied button")
    expect(chips).to_have_text(["year: from 2020", "folder: biling", "colour: not red"])
    expect(page.get_by_label("year from", exact=True)).to_be_visible()
    expect(page.get_by_label("year from", exact=True)).to_have_value("2020")
    expect(page.get_by_role("checkbox", name="biling")).to_be_checked()
    chips.last.click()
    expect(chips).to_have_count(2)
    expect(page.locator("#status")).to_contain_text("No document passes the filter")
    chips.last.click()
    expect(titles(page)).to_have_text(["new"])


def test_back_from_a_document_returns_to_the_same_place_and_depth(page):
    hits = search(page, "card parcel password screen")
    button(page, "Show more").click()
    expect(hits.nth(10)).to_be_focused()
    shown = titles(page).all_inner_texts()
    titles(page).nth(12).scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    titles(page).nth(12).click()
    expect(page.locator("#document-title")).to_have_text(shown[12])
    for leave in (page.go_back, page.reload):
        leave()
        expect(hits.nth(12)).to_be_focused()
        expect(titles(page)).to_have_text(shown)
        assert page.evaluate("scrollY") == top > 0
    expect(page.locator("#query")).to_have_value("card parcel password screen")


def test_a_section_link_opens_a_readable_document_there(page):
    search(page, "currycomb").first.get_by_role("link", name="Grooming").click()
    text = page.locator("#document-text")
    expect(text.get_by_role("heading", name="Grooming")).to_be_in_viewport()
    for tag, content in {"mark": "currycomb", "code": "soft", "pre": "comb --all"}.items():
        expect(text.locator(tag)).to_have_text(content)
    check_accessibility(page)
    page.locator("#contents").get_by_role("link", name="Feeding").click()
    expect(text.get_by_role("heading", name="Feeding")).to_be_focused()
    page.get_by_role("link", name="Back").click()
    expect(titles(page).first).to_have_text("Okapi manual")


def test_markup_shows_as_text(page):
    hit = search(page, "bold zebra").first
    expect(hit.locator("h2")).to_have_text("<script>window.hacked = 1</script>")
    expect(hit).to_contain_text("<img src=x onerror='window.hacked = 1'> zebra &amp; <b>bold</b>")
    expect(hit).to_contain_text("<i>tag</i>: <u>value</u>")
    expect(hit.locator("mark")).to_have_text(["zebra", "bold"])  # after two emoji
    expect(page.get_by_role("group", name="<i>tag</i>")).to_contain_text("<u>value</u>")
    hit.locator("h2 a").click()
    expect(page.locator("#document-text")).to_contain_text("<b>bold</b>")
    expect(page.locator("#document-text mark")).to_have_text(["zebra", "bold"])
    page.go_back()
    search(page, "<b>zebra</b>")
    assert page.locator("body :is(img, script, b, i, u)").count() == 0
    assert page.evaluate("window.hacked") is None


def test_it_works_by_keyboard_alone(page, library):
    keys, hits = page.keyboard, search(page, "parcel")
    second = library.search("parcel")[1]
    keys.press("ArrowDown")
    keys.press("ArrowDown")
    keys.press("b")
    expect(pressed(hits.nth(1))).to_have_text("Best")
    assert library.feedback()["parcel"] == {second.id: 2}
    keys.press("t")
    expect(pressed(hits.nth(1))).to_have_count(0)
    assert "parcel" not in library.feedback()

    keys.press("w")
    expect(hits.nth(1).get_by_role("table")).to_contain_text("parcel")
    keys.press("Enter")
    expect(page.locator("#document-title")).to_have_text(second.title)
    expect(page.locator("#document-title")).to_be_focused()
    page.go_back()
    expect(hits.nth(1)).to_be_focused()
    keys.press("m")
    expect(titles(page)).to_have_text(titles_of(library.similar(second.id)))
    keys.press("/")
    expect(page.locator("#query")).to_be_focused()


def test_after_a_failed_search_there_is_nothing_to_mark(page):
    hits = search(page, "refund")
    page.route("**/search", lambda route: route.abort())
    page.locator("#query").fill("parcel")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(hits).to_have_count(0)


def test_a_pin_and_a_hidden_document_can_be_taken_back(page):
    hits = search(page, "invoice")
    before = titles(page).all_inner_texts()
    button(hits.nth(2), "Pin").click()
    expect(titles(page).first).to_have_text(before[2])
    button(hits.nth(1), "Hide").click()
    expect(titles(page).nth(1)).to_have_text(before[1])
    visit(page, "Marks")
    expect(pressed(page.locator("#marks"))).to_have_count(2)
    for row in page.locator("#marks li").all():
        button(row, "Take back").click()
    expect(pressed(page.locator("#marks"))).to_have_count(0)
    visit(page, "Search")
    expect(titles(page)).to_have_text(before)


def test_pasted_searches_are_marked_one_after_another(page, served, library):
    served.http.delete("/log")
    visit(page, "To mark")
    page.get_by_label("Add searches").fill("Lost  Parcel\n\nwifi drops")
    button(page, "Add").click()
    pool = page.locator("#pool .hit")
    expect(pool.first).to_be_focused()
    first = pool.first.locator("h2").inner_text()
    page.keyboard.press("r")
    expect(page.locator("#queue")).to_contain_text("1 mark")
    check_accessibility(page)
    button(page, "Show others for this search").click()
    expect(pool.filter(has_text="like a relevant one").first).to_be_visible()
    assert first not in pool.locator("h2").all_inner_texts()
    page.get_by_role("link", name="Next search").click()
    expect(page.locator("#pool-status")).to_contain_text("wifi drops")
    [mark] = library.marks()
    assert mark.query == "lost parcel"
    library.remove_feedback(mark.query, mark.id)


def test_marks_are_learned_compared_undone_and_taken_back(page, served):
    served.http.delete("/log")
    hits = search(page, "card payment")
    before = titles(page).all_inner_texts()
    button(hits.nth(7), "Relevant").dblclick()
    button(hits.first, "Not relevant").click()
    button(page, "Learn").click()
    expect(page.locator("#learned")).to_contain_text("Learning…")
    page.wait_for_function("() => fetch('about').then(r => r.json()).then(a => a.learning)")
    page.reload()
    expect(page.locator("#learned")).to_contain_text("Learning…")

    expect(page.locator("#learned")).to_contain_text("The results changed for “card payment”")
    assert not re.search("nDCG|held-out|judg|verdict|feedback", page.locator("main").inner_text())
    expect(hits.first).to_contain_text("up from 8")
    expect(pressed(hits.first)).to_have_text("Relevant")
    after = titles(page).all_inner_texts()
    assert (after[0], set(before[1:7]) - set(after)) == (before[7], set())  # The others stay.

    page.get_by_role("link", name="See before and after").click()
    sides = page.locator(".sides ol")
    expect(sides.first.locator("a")).to_have_text(before)
    expect(sides.last.locator("li").first).to_contain_text(f"{before[7]}Relevant↑ from 8")
    check_accessibility(page)
    button(page, "Go back to the ranking before").dblclick()
    expect(page.locator("#learned")).to_contain_text("is back")
    visit(page, "Search")
    expect(titles(page)).to_have_text(before)

    visit(page, "Marks")
    with page.expect_download() as download:
        button(page, "marks").click()
    assert download.value.path().read_text() == served.http.get("/feedback/qrels").text
    check_accessibility(page)
    rows = page.locator("#marks li")
    button(rows.filter(has=page.get_by_text(before[0], exact=True)), "Take back").click()
    button(rows.filter(has=page.get_by_text(before[7], exact=True)), "Best").click()
    expect(pressed(rows)).to_have_text(["Best"])
    assert [mark["grade"] for mark in served.http.get("/feedback").json()["verdicts"]] == [2]


def test_tokens_a_passages_mark_and_a_static_sites_search_box(blank, serve, tmp_path):
    (tmp_path / "manual.md").write_text(MANUAL, "utf-8")
    index = Retriever.build(tmp_path / "manual.md", tmp_path / "index", split=40)
    with static_site(tmp_path) as site:
        options = ["--search-token", "public", "--allow-origin", site, "--log"]
        served = serve(tmp_path / "index", "right", options)
        example = EXAMPLE.read_text("utf-8").replace("https://search.example.com", served.url)
        (tmp_path / "box.html").write_text(example, "utf-8")
        blank.goto(f"{site}/box.html")
        blank.get_by_role("searchbox").fill("currycomb")
        blank.get_by_role("link", name="Okapi manual").first.click()
        expect(blank).to_have_url(re.compile(f"{site}/manual/#[a-z]+ing"))

    blank.goto(f"{served.url}/#q=subject")
    blank.get_by_label("token").fill("wrong")
    blank.keyboard.press("Enter")
    expect(blank.get_by_role("alert")).to_contain_text("not the server’s token")
    blank.get_by_label("token").fill(" right ")
    blank.keyboard.press("Enter")
    button(blank.locator(".hit").nth(5), "Relevant").click()
    expect(pressed(blank)).to_have_count(1)
    assert [mark.start for mark in index.marks()] == [index.search("subject")[5].location.start]
    visit(blank, "Log")
    expect(blank.locator("#log-status")).to_contain_text("1 led to a click")

    blank.goto("about:blank")
    blank.goto(f"{served.url}/#token=public&q=currycomb")
    expect(titles(blank).first).to_have_text("Okapi manual")
    assert "public" not in blank.url
    assert blank.get_by_role("button").all_inner_texts() == ["Search", SIGN_IN]
    button(blank, SIGN_IN).click()
    blank.keyboard.type("right\n")
    expect(button(blank.locator(".hit").first, "Pin")).to_be_visible()


def test_another_sites_page_can_neither_read_nor_write(blank, served, tmp_path):
    before = served.http.get("/health").json()
    with static_site(tmp_path) as site:
        blank.goto(site)
    outcomes = blank.evaluate(
        """url => Promise.allSettled([
            fetch(`${url}/documents?id=old`),
            fetch(`${url}/documents?id=old`, {method: "DELETE"}),
            fetch(`${url}/learn`, {method: "POST", mode: "no-cors"}),
        ]).then(all => all.map(each => each.status))""",
        served.url,
    )
    assert outcomes == ["rejected"] * 3
    assert served.http.get("/health").json() == before
