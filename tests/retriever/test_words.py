"""Each query must find its document first, with a higher score than any near miss."""

import pytest

from indexer.analysis import languages
from retriever import Retriever

FILLERS = [
    "Opening hours of the shop, and what to do if it is closed",
    "A guide to the base rates that we set for you before the summer",
    "Who can read my mail, and how do I let them in",
    "The web has a page for each of our policies",
]


def assert_first(query, wanted, others, **options):
    """Hits come in the order of the documents when they tie, so the wanted one is put last."""
    documents = [{"id": f"other {n}", "text": text} for n, text in enumerate(others)]
    wanted = wanted if isinstance(wanted, dict) else {"text": wanted}
    search = Retriever.build([*documents, wanted | {"id": "wanted"}], **options)
    hits = search.search(query)
    assert [hit.id for hit in hits[:1]] == ["wanted"], [(hit.text, hit.score) for hit in hits]
    assert len(hits) == 1 or hits[0].score > hits[1].score + 1e-3
    return search


@pytest.mark.parametrize(
    ("title", "others"),
    [
        ("It", ["It Ends with Us", "Make It Stick"]),
        ("The Who", ["Who the Hell", "The Help", "Doctor Who"]),
        ("Me Before You", ["You Before Me", "Before I Fall", "You"]),
        ("To Be or Not to Be", ["Not to Be", "To Have and Have Not"]),
        ("One", ["Just One Year (Just One Day, #2)", "One for the Money"]),
        ("V.", ["V for Vendetta", "Henry V"]),
    ],
)
def test_a_title_of_stop_words_finds_its_book(title, others):
    books = [{"id": each, "title": each, "text": "A novel."} for each in (*others, title)]
    books += [{"id": text, "title": "Notes", "text": text} for text in FILLERS]
    first, second, *_ = Retriever.build(books).search(title)
    assert first.id == title
    assert first.score > second.score + 1e-3


@pytest.mark.parametrize(
    ("query", "wanted", "near_misses"),
    [
        # Stop words and lone letters.
        ("IT budget", "IT budget", ["Our budget", "Budget"]),
        ("vitamin D", "Vitamin D", ["Vitamin C", "Plan D"]),
        ("hepatitis A", "Hepatitis A vaccine", ["Hepatitis B vaccine"]),
        ("R", "Learning R", ["Learning Go"]),
        ("learning C", "Learning C", ["Learning C++", "Learning C#"]),
        ("learning C++", "Learning C++", ["Learning C", "Learning C#"]),
        ("if let", "Matching with if let", ["Matching with while let", "Let matching run, if so"]),
        ("sign out", "How to sign out", ["How to sign in", "How to sign up"]),
        # Stems.
        ("deploy", "Deployment guide", ["Employment guide"]),
        ("deployments", "How to deploy", ["How to employ"]),
        # Identifiers.
        ("timeout", "Call setReadTimeout first", ["Call setReadBuffer first"]),
        ("base settings", "Extend BaseSettings", ["Extend BaseModel", "Extend Settings"]),
        ("basesettings", "Extend BaseSettings", ["Extend BaseModel"]),
        ("maxRetries", "Raise MAX_RETRIES", ["Raise MAX_SIZE"]),
        ("websocket", "Catch WebSocketDisconnect", ["Catch SocketError"]),
        ("http error", "Catch HTTPError", ["Catch KeyError"]),
        ("GitHub", "Push to github", ["Push to gitlab"]),
        # Words that are written joined or apart.
        ("nodejs", "Install Node.js", ["Install a node"]),
        ("node.js", "Install NodeJS", ["Install a node"]),
        ("wifi", "Wi-Fi setup", ["Hi-Fi setup"]),
        ("wifi", "Wi-Fi-enabled kettle", ["Hi-Fi-enabled kettle"]),
        ("e-mail", "Send an email", ["Send a letter"]),
        ("email", "Send an e-mail", ["Send a mail"]),
        ("web socket", "Open a websocket", ["Open a socket"]),
        ("cant sleep", "I can't sleep", ["I can sleep"]),
        ("oreilly", "Books by O'Reilly", ["Books by O'Brien"]),
        # Numbers, units and codes.
        ("500 mg", "Tablets of 500mg", ["Tablets of 250mg", "Bottles of 500ml"]),
        ("500mg", "Tablets of 500 mg", ["Tablets of 250 mg", "Bottles of 500 ml"]),
        ("iphone15", "iPhone 15", ["iPhone 14", "Pixel 15"]),
        ("iphone 15", "iPhone15 case", ["iPhone14 case"]),
        ("7,45", "Price 7,45", ["Price 45,7"]),
        ("1.5 l", "Bottle of 1.5l", ["Bottle of 5.1l"]),
        ("2x4", "A stud, 2 x 4", ["A stud, 4 x 2"]),
        ("10:30", "Leaves at 10:30", ["Leaves at 30:10"]),
        ("1200", "Costs 1,200", ["Costs 200"]),
        ("1200.50", "Costs 1,200.50", ["Costs 200.50"]),
        ("e1042", "Error E-1042", ["Error F-1042"]),
        ("9780134685991", "ISBN 978-0-13-468599-1", ["ISBN 978-0-13-468598-1"]),
        ("h2o", "Pure H₂O", ["Pure CO₂"]),
        # Symbols and marks.
        ("🚀", "Launch day🚀", ["Launch day🎉"]),
        ("❤", "Made with ❤️", ["Made with ☕"]),
        ("🇩🇪", "Ships to 🇩🇪", ["Ships to 🇪🇩"]),
        ("warranty", "The warranty¹", ["The guarantee¹"]),
        ("zephyr", "Zephyr™ fans", ["Breeze™ fans"]),
        # Slips and half words.
        ("middlware", "Add middleware", ["Add software"]),
        ("dokcer", "Run in docker", ["Run in a locker"]),
        ("websoc", "Use websockets", ["Use websites"]),
        ("websoc", "Use WebSockets", ["Use websites"]),
    ],
)
def test_english(query, wanted, near_misses):
    assert_first(query, wanted, [*FILLERS, *near_misses])


@pytest.mark.parametrize(
    ("language", "query", "wanted", "near_misses"),
    [
        # Compounds.
        ("de", "Versicherung", "Die Hausratversicherung", ["Der Hausrat", "Die Sicherung"]),
        ("nl", "verzekering", "De inboedelverzekering", ["De inboedel"]),
        ("sv", "försäkring", "En hemförsäkring", ["Ett hem"]),
        ("da", "forsikring", "En indboforsikring", ["Et indbo"]),
        ("no", "forsikring", "En reiseforsikring", ["En reise"]),
        ("fi", "vakuutus", "Uusi kotivakuutus", ["Uusi koti"]),
        # Words that fold into stop words.
        ("fr", "maïs", "Farine de maïs", ["Farine mais fine", "Farine de mai"]),
        ("fr", "mais", "Farine de maïs", ["Farine de blé"]),
        ("es", "té", "Taza de té", ["Te doy una taza"]),
        ("sv", "hår", "Långt hår", ["Han har tid"]),
        ("de", "schön", "Das Haus ist schön", ["Das Haus ist schon alt"]),
        ("vi", "bán", "bán nhà", ["bàn nhà", "bạn nhà"]),
        # Endings with accents, typed with or without them.
        ("pt", "informações", "Mais informação", ["Mais formação"]),
        ("pt", "informacoes", "Mais informação", ["Mais formação"]),
        ("pt", "ações", "Uma ação", ["Uma nação"]),
        ("es", "economia", "La economía", ["La ecología"]),
        ("es", "canciones", "Una canción", ["Una cancha"]),
        ("fr", "premiere", "La première fois", ["La dernière fois"]),
        ("it", "attivita", "Le attività", ["Le città"]),
        ("tr", "gözlük", "Yeni gözlüğü", ["Yeni sözlüğü"]),
        ("tr", "istanbul", "İSTANBUL'DA", ["ANKARA'DA"]),
        ("de", "mueller strasse", "Müller Straße", ["Maler Straße"]),
        ("fr", "coeur", "Le cœur", ["La cour"]),
        # Other scripts.
        ("ko", "책", "책을 읽다", ["정책을 읽다"]),
        ("th", "ข้าว", "กินข้าวผัด", ["กินข่าวผัด"]),
        ("zh", "北京大学", "北京大学很大", ["大学在北京"]),
        ("ar", "2024", "تقرير ٢٠٢٤", ["تقرير ٢٠٢٣"]),
        ("ja", "ガイド", "ｶﾞｲﾄﾞを読む", ["カードを読む"]),
    ],
)
def test_other_languages(language, query, wanted, near_misses):
    assert_first(query, wanted, near_misses, language=language)


@pytest.mark.parametrize(
    ("language", "plain", "written"),
    [
        ("en", "warranty", "war\xadran\xadty"),
        ("en", "warranty", "war\u2060ran\u200dty"),
        ("de", "Versicherung", "Ver\xadsi\xadche\xadrung"),
        ("ca", "collecció", "col·lecció"),
        ("ar", "كتاب", "كِتَاب"),
        ("ar", "كتاب", "كتـــاب"),
        ("fa", "کتابها", "كتاب\u200cها"),
        ("yi", "ארבעט", "אַרבעט"),
        ("ru", "замок", "замо\u0301к"),
        ("ru", "елка", "ёлка"),
        ("uk", "книга", "кни\u0301га"),
        ("el", "ΑΝΘΡΩΠΟΣ", "άνθρωπος"),
        ("hi", "जरूरत", "ज़रूरत"),
        ("hy", "ինչու", "ինչո՞ւ"),
        ("ja", "葛城", "葛\U000e0100城"),
    ],
)
def test_optional_marks_are_passed_over_and_highlighted(language, plain, written):
    search = assert_first(plain, f"12 {written} 34", ["12 34"], language=language)
    shown = search.snippet(plain, f"12 {written} 34")
    assert [shown.text[start:end] for start, end in shown.marks] == [written]


@pytest.mark.parametrize("language", languages.NAMES)
def test_every_language_finds_stop_words_identifiers_codes_and_emoji(language):
    stop_word = max(languages.stop_words(language), key=len, default="x")
    wanted = {
        stop_word: stop_word,
        "timeout": "setReadTimeout",
        "nodejs": "Node.js",
        "500 mg": "500mg",
        "7,45": "7,45",
        "vitamin d": "Vitamin D",
        "🚀": "🚀",
    }
    texts = ["45,7", "Vitamin C", "250mg", *wanted.values()]
    search = Retriever.build([{"id": text, "text": text} for text in texts], language=language)
    for query, text in wanted.items():
        first, *rest = search.search(query)
        assert first.id == text, query
        assert all(first.score > hit.score + 1e-3 for hit in rest), query


def test_a_file_is_found_by_its_name(tmp_path):
    (tmp_path / "holiday-policy.txt").write_text("Staff get 25 days off a year.")
    (tmp_path / "expense-policy.txt").write_text("Staff get their fares back.")
    (tmp_path / "notes.txt").write_text("Staff meet on Mondays.")
    first, second, *_ = Retriever.build(tmp_path).search("holiday policy")
    assert first.id == "holiday-policy.txt"
    assert first.score > second.score + 1e-3
