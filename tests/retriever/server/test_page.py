"""The page in a real Chromium."""

import os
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
INSTANTSEARCH = os.environ.get("HDILR_INSTANTSEARCH")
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
    visit(page, "Changes")
    expect(page.locator("#lessons")).to_contain_text("1 search with a click")
    visit(page, "Log")
    page.once("dialog", lambda question: question.accept())
    button(page, "Erase the log").click()
    expect(page.locator("#log-status")).to_contain_text("empty")

    visit(page, "Search")
    page.get_by_role("link", name="parcle").click()
    expect(page.locator("#status")).to_contain_text("No document holds")


def test_facets_count_and_narrow_and_sorting_orders(page, library):
    hits, expected = search(page, "change"), library.search("change", facets="folder", prefix=True)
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
    second = library.search("parcel", prefix=True, count=True)[1]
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
        blank.go_back()
        expect(blank.get_by_role("link", name="Okapi manual").first).to_be_visible()
        index.add([{"id": "a/index.md", "text": "A narwhal."}])
        blank.get_by_role("searchbox").fill("narw")
        expect(blank.get_by_role("link").first).to_have_attribute("href", "/a/")
        blank.route("**/search", lambda route: route.fulfill(status=502, body="<h1>Bad</h1>"))
        blank.get_by_role("searchbox").fill("comb")
        expect(blank.get_by_role("status")).to_contain_text("not available just now")
        blank.unroute("**/search")

    blank.goto(f"{served.url}/#q=subject")
    blank.get_by_label("token").fill("wrong")
    blank.keyboard.press("Enter")
    expect(blank.get_by_role("alert")).to_contain_text("not the server’s token")
    blank.get_by_label("token").fill(" right ")
    blank.keyboard.press("Enter")
    button(blank.locator(".hit").nth(5), "Relevant").click()
    expect(pressed(blank)).to_have_count(1)
    assert [mark.start for mark in index.marks()] == [
        index.search("subject", prefix=True, count=True)[5].location.start
    ]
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


def products():
    titles = ["Ishmael:A Novel", "Freezer for -18 degrees", "Harry Potter", "Re:Zero", "Gift card"]
    titles += ["Password notebook", "Parcel tape", "Late parcel label", *["Same mug"] * 6]
    titles += [f"Lamp {n}" for n in range(990)] + [f"Desk lamp {n}" for n in range(12)]
    for n, title in enumerate(titles):
        yield {
            "id": f"p{n}",
            "title": title,
            "text": "<b>In stock</b>" if n % 2 else "In stock",
            "colour": ["Red", "red", "blue"][n % 3],
            "maker": "J. Tolkien" if n == 2 else f"Maker {n % 60}",
            "price": n % 100,
            "isbn13": 9780000000000 + n,
            "added": f"2024-01-{1 + n % 28:02}",
        }


LONG = (
    "# Handbook\n\n## Sizes\n\n| animal | size |\n|---|---|\n| wombat | *small* |\n\n"
    "* first wombat\n* second\n\n"
    + "".join(f"## Part {n}\n\n{FILLER}\n\n" for n in range(110))
    + f"## Grooming\n\nUse a currycomb. {FILLER}\n\n## End\n\nThe last words.\n"
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with static_site(folder := tmp_path_factory.mktemp("site")) as url:
        yield folder, url


@pytest.fixture(scope="module")
def store(serving, site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "handbook.md").write_text(LONG, "utf-8")
    with Retriever.build(products(), folder / "index") as index:
        index.add(folder / "handbook.md")
    with serving(folder / "index", options=["--log", "--allow-origin", site[1]]) as running:
        yield running


@pytest.fixture
def shop(blank, store):
    blank.goto(store.url)
    expect(blank.locator("#status")).to_have_text("1,017 documents")
    return blank


def test_the_box_never_fails_on_what_people_type(shop):
    box = shop.locator("#query")
    for typed, title in {
        '"harry pot': "Harry Potter",
        "Re:Zero": "Re:Zero",
        "Freezer for -18 degrees": "Freezer for -18 degrees",
    }.items():
        box.fill(typed)
        expect(titles(shop).first).to_have_text(title)
    box.fill("(")
    expect(shop.locator("#status")).to_contain_text("no word")
    box.fill("ishm")
    button(shop.locator("#suggestions"), "Ishmael:A Novel").click()
    expect(shop.locator("#status")).to_have_text("1 result for “Ishmael:A Novel”")
    expect(shop.get_by_role("alert")).to_be_hidden()

    box.fill("ishmael")
    titles(shop).first.click()
    shop.wait_for_timeout(300)  # past the pause after a keystroke
    expect(shop.locator("#document-title")).to_be_visible()


def test_the_total_ends_where_the_related_results_begin(shop):
    hits = search(shop, "desk lamp")
    expect(shop.locator("#status")).to_contain_text("12 results")
    button(shop, "Show more").click()
    expect(hits.nth(12)).to_contain_text("Related results")
    expect(shop.get_by_text("Related results")).to_have_count(1)
    title = titles(shop).nth(15).inner_text()
    hits.nth(15).get_by_role("link", name="More like this").click()
    expect(shop.locator("#status")).to_have_text(f"Documents like “{title}”")
    expect(shop.locator("#status")).to_be_focused()
    assert shop.evaluate("scrollY") == 0


def test_a_wide_tables_filters_orders_and_last_page(shop, store):
    shop.get_by_role("checkbox", name=re.compile("^Red")).check()
    expect(shop.locator("#status")).to_have_text("339 documents")
    expect(shop.get_by_role("checkbox", checked=True)).to_have_count(1)
    shop.get_by_label("Find a value of maker").fill("tolk")
    expect(shop.get_by_text("No result has such a value")).to_be_visible()
    shop.get_by_role("checkbox", name=re.compile("^Red")).uncheck()
    expect(shop.locator("#status")).to_have_text("1,017 documents")
    shop.get_by_label("Find a value of maker").fill("tolk")
    shop.get_by_role("checkbox", name="J. Tolkien 1").check()
    expect(titles(shop)).to_have_text(["Harry Potter"])

    orders = shop.get_by_label("Sort by").inner_text()
    assert "price, lowest first" in orders and "isbn" not in orders
    steps = shop.evaluate("history.length")
    shop.get_by_label("added from").press_sequentially("01202024")
    expect(shop.locator("#applied")).to_contain_text("from 2024-01-20")
    assert shop.evaluate("history.length") == steps + 1
    shop.goto(f"{store.url}/#n=990")
    expect(shop.locator("#too-deep")).to_contain_text("Only the first 990")


def test_a_long_document_reads_as_one_to_its_end(shop):
    hit = search(shop, "wombat").first
    assert not re.search("[|*]", hit.locator(".snippet").inner_text())
    hit.get_by_role("link", name="Sizes").click()
    text = shop.locator("#document-text")
    expect(text.locator("td")).to_have_text(["wombat", "small"])
    expect(text.locator("li")).to_have_text(["first wombat", "second"])
    button(text, "The document goes on. Show the rest").click()
    expect(text.locator("p").last).to_have_text("The last words.")


def test_a_search_with_no_results_is_given_an_answer_and_tuning_is_not_logged(shop, store):
    store.http.delete("/log")
    store.http.post("/search", json={"query": "voucher"})
    visit(shop, "Log")
    shop.get_by_role("table", name="No results").get_by_role("link", name="voucher").click()
    shop.get_by_label("Words of the right document").fill("gift")
    shop.keyboard.press("Enter")
    button(shop.locator("#answers li").first, "Pin").click()
    expect(titles(shop)).to_have_text(["Gift card"])
    button(shop.locator("#hits"), "Unpin").click()
    expect(titles(shop)).to_have_count(0)
    shop.get_by_label("What the documents call it").fill("gift card")
    shop.keyboard.press("Enter")
    expect(titles(shop).first).to_have_text("Gift card")
    assert store.http.get("/log/report").json()["searches"] == 1


def test_pins_and_marks_go_to_the_search_that_the_page_names(shop, store):
    button(search(shop, "currycomb").first, "Pin").click()
    expect(shop.locator("#status")).to_contain_text("is pinned")
    shop.locator("#query").fill("currycmob")
    expect(shop.locator("#corrected")).to_contain_text("currycomb")
    expect(shop.locator("#hits .section").first).to_have_text("Grooming")
    button(shop.locator("#hits"), "Unpin").click()
    expect(shop.locator("#status")).to_contain_text("no longer pinned")
    assert store.http.get("/pins").json()["pins"] == []

    other = shop.context.new_page()
    other.goto(f"{store.url}/#q=passwords")
    shop.locator("#query").fill("passw")
    expect(shop.locator("#status")).to_contain_text("for “password”")
    button(shop.locator("#hits .hit").first, "Best").click()
    expect(pressed(other)).to_have_text("Best")
    assert [mark["query"] for mark in store.http.get("/feedback").json()["verdicts"]] == [
        "password"
    ]
    shop.reload()
    expect(shop.locator("#unlearned")).to_have_text("1 mark not learned yet")
    button(shop.locator("#hits .hit").first, "Take back").click()
    expect(pressed(other)).to_have_count(0)


def test_what_is_to_be_marked_is_shared_new_each_time_and_obeys_the_syntax(shop, store):
    store.http.post("/queue", json={"queries": ["lamp", "parcel -late", "same mug"]})
    visit(shop, "To mark")
    pool = shop.locator("#pool h2")
    expect(pool).to_have_count(12)
    first = pool.all_inner_texts()
    pool.last.scroll_into_view_if_needed()
    expect(shop.locator("#pool-status")).to_be_in_viewport()
    button(shop, "Show others for this search").click()
    expect(pool.first).not_to_have_text(first[0])
    assert not set(first) & set(pool.all_inner_texts())
    shop.get_by_role("link", name="Next search").click()
    expect(pool.first).to_have_text("Parcel tape")
    assert "Late parcel label" not in pool.all_inner_texts()

    for id in ("p8", "p9"):
        store.http.post("/feedback", json={"query": "same mug", "id": id, "relevant": True})
    visit(shop, "Marks")
    expect(shop.locator("#marks li bdi")).to_have_text(["Same mug · p8", "Same mug · p9"])


@pytest.mark.skipif(
    not INSTANTSEARCH, reason="HDILR_INSTANTSEARCH is not set; see .ci/instantsearch"
)
def test_the_widgets_of_instantsearch_work_from_another_site(blank, store, site):
    folder, url = site
    shutil.copy(INSTANTSEARCH, folder / "instantsearch.production.min.js")
    example = EXAMPLE.with_name("instantsearch.html").read_text("utf-8")
    (folder / "index.html").write_text(example.replace("https://search.example.com", store.url))
    blank.goto(url)
    found, stats = blank.locator(".ais-Hits-item h2"), blank.locator("#stats")
    expect(stats).to_contain_text("1,017 results")
    blank.locator("#box input").fill("desk la")
    expect(stats).to_contain_text("12 results")
    expect(found.first.locator("mark")).to_have_text(["Desk", "lamp"])
    blank.get_by_label("Page 2").first.click()
    expect(found).to_have_count(2)
    blank.locator("#sort select").select_option(label="Dearest first")
    expect(found.first).to_have_text("Desk lamp 11")
    expect(blank.locator(".ais-Hits-item p").first).to_have_text("<b>In stock</b>")

    blank.locator("#colour").get_by_text("blue").click()
    expect(stats).to_contain_text("4 results")
    expect(blank.locator("#colour .ais-RefinementList-count")).to_have_text(["4"] * 3)
    blank.locator("#colour").get_by_text("Red", exact=True).click()
    expect(stats).to_contain_text("8 results")
    blank.locator("#price input").first.fill("12")
    blank.locator("#price").get_by_role("button").click()
    expect(found).to_have_text(["Desk lamp 10", "Desk lamp 9"])
    blank.reload()
    blank.locator("#maker input[type=search]").fill("tolk")
    expect(blank.locator("#maker .ais-RefinementList-labelText")).to_have_text(["J. Tolkien"])
