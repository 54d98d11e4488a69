"""The languages that an index can be analysed in, and their stop words and stemmers."""

from collections.abc import Callable, Iterable

import Stemmer

from corpora.errors import UsageError

STEMMERS = ("porter", "nltk-porter", "snowball", "none")
NAMES = {
    "ar": "arabic", "ca": "catalan", "cs": "czech", "da": "danish", "de": "german",
    "el": "greek", "en": "english", "eo": "esperanto", "es": "spanish", "et": "estonian",
    "eu": "basque", "fa": "persian", "fi": "finnish", "fr": "french", "ga": "irish",
    "hi": "hindi", "hu": "hungarian", "hy": "armenian", "id": "indonesian", "it": "italian",
    "ja": "japanese", "ko": "korean", "lt": "lithuanian", "ne": "nepali", "nl": "dutch",
    "no": "norwegian", "pl": "polish", "pt": "portuguese", "ro": "romanian", "ru": "russian",
    "sr": "serbian", "sv": "swedish", "ta": "tamil", "th": "thai", "tr": "turkish",
    "uk": "ukrainian", "vi": "vietnamese", "yi": "yiddish", "zh": "chinese",
}  # fmt: skip

# The usual longer lists hold words that people search for: "bill", "fire", "trabajo", "valeur",
# "жизнь". Those languages get only function words, from here, or no list at all.
_LONGEST_LIST = 300
_FUNCTION_WORDS = {
    "en": """about above across after again against all almost along already also although always
        am among amongst an and another any anyone anything are around as at be became because
        become becomes been before being below beside besides between beyond both but by can cannot
        could did do does doing done during each eg either else enough especially etc even ever
        every everyone everything except few for from further get had has have having he hence her
        here hers herself him himself his how however ie if in indeed into is it its itself just
        least less ll many may me might more moreover most mostly much must my myself neither never
        nevertheless no nobody none nor not nothing now of often on once one only onto or other
        others otherwise our ours ourselves over own per perhaps please rather re same seem seemed
        seems several shall she should since so some someone something sometimes still such than
        that the their theirs them themselves then there thereby therefore these they this those
        though through throughout thus to together too toward towards under until upon us ve very
        via was we well were what whatever when whenever where whereas whereby wherever whether
        which while who whoever whom whose why will with within without would yet you your yours
        yourself aren couldn didn doesn don hadn hasn isn shouldn wasn weren wouldn""",
    "es": """al algo ante como con contra cual cuando de del desde donde el ella ellas ellos en
        entre es esa ese eso esta este esto estas estos fue ha han hasta hay la las le les lo los
        mas me mi mis muy ni no nos para pero por porque que quien se si sin sobre son su sus
        también te tu tus un una unas uno unos ya yo""",
    "fr": """au aux avec ce ces cet cette comme dans de des donc dont du elle elles en est et eux
        il ils je la le les leur leurs lui ma mais me mes moi mon ne ni nos notre nous on ont ou
        par pas pour qu que quel quelle qui sa sans se ses si sont sur ta te tes toi tu un une
        vos votre vous""",
    "it": """ad agli ai al all alla alle allo anche che chi ci come con cui da dagli dai dal dall
        dalla dalle degli dei del dell della delle dello di ed fra gli ha hanno ho il in io la le
        lei lo loro lui ma mi ne negli nei nel nell nella nelle noi non per quella quello questa
        questo se si sono su sua sue sui sul sull sulla suo ti tra tu un una uno vi voi""",
    "pl": """aby ale ani bo by był była było ci co czy dla do go ich im ja jak jako je jego jej
        jest już ku która które który lub ma mi mnie mu my na nad nie nim od on ona one oni ono
        oraz po pod przez przy się są ta tak te tego tej ten to tu ty tym we wy za ze że""",
    "pt": """ao aos as até com como da das de do dos ela elas ele eles em entre essa esse esta
        este eu foi há isso isto já lhe mais mas me meu minha muito na nas nem no nos não num numa
        os ou para pela pelas pelo pelos por qual quando que quem se sem seu seus sua suas também
        te tem tu um uma você""",
    "ru": """без бы был была были было быть вам вас во вот вы где да для до его ее её ей ему если
        есть еще ещё же за из или им их как ко когда кто ли меня мне мы на над нас не нет ни но
        об он она они оно от по под при про со так там те то того тоже только тот ты уже чем что
        чтобы эта эти это этот""",
    "sv": """att av de dem den denna deras dess det detta dig din du efter ej eller en ett från
        för ha hade han hans har henne hennes hon honom hur här inte jag kan med men mig min mot
        ni nu när och om oss på sig sin som så till under upp ur ut vad var vara vi vid är""",
}

# A word is looked up with its accents. These lists replace the library's ones that lack them,
# are wrongly encoded, are of Ancient Greek, or hold the nouns of news reports.
_REPLACED = {
    "ar": """إذا إلى إن أن أنا أنه أنها أو أي التي الذي الذين بعد به بها بين تلك ثم حتى حيث ذلك
        على عليه عليها عن عند عندما غير في فيه فيها قبل قد كان كانت كل كما كيف لا لدى لكن لم لن
        له لها ما ماذا متى مع من منذ منها نحن هذا هذه هل هم هناك هو هي وفي وقد وكان ولا ولم ومن
        وهو وهي يكون""",
    "el": """αλλά αν από αυτά αυτές αυτή αυτό αυτοί αυτός για δε δεν εγώ είναι ένα ένας ενός εσύ
        ήταν θα και κι μας με μη μην μια μία μου να οι όμως όπως όταν ότι που πού πως πώς σας σε
        σου στα στη στην στις στο στον στους τα τη την της τι τις το τον του τους των ως""",
    "ro": """această acest acesta aceste ai al ale am ar are au ca care că când către ce cea cei
        cel cele cu cum dacă dar de despre din dintre după ea ei el ele este eu fără fi fost iar
        îi îl în între își la le lor lui mai ne nici noi nu pe pentru peste prin sa sau să se
        spre sub sunt și şi te tu un unde unei unui va voi vor""",
    "tr": """acaba ama bana bazı belki ben beni benim bir biz bize bizi bizim bu buna bunda bundan
        bunu bunun çok çünkü da daha de diye en gibi hem hep hepsi her hiç için ile ise kadar ki
        kim kime kimi mi mı mu mü nasıl ne neden nerede nereye niçin niye ona ondan onlar onların
        onu onun sana sen seni senin siz size sizi sizin şey şu şuna şunu tüm ve veya ya yani""",
}
_ADDED = {
    "en": """arent cant couldnt didnt doesnt dont hadnt hasnt havent isnt shouldnt wasnt werent
        wont wouldnt""",
    "es": "cómo cuál cuándo dónde él está ésta éste más mí qué quién sí tú",
    "fr": "là où",
    "hu": "elő először előtt első ők őket",
    "pt": "às está",
}


def code(language: str) -> str:
    """The two-letter code for "de", "de-AT" or "German"."""
    wanted = language.strip().lower().replace("_", "-").partition("-")[0]
    for short, name in NAMES.items():
        if wanted in (short, name):
            return short
    raise UsageError(f"unknown language {language!r}; choose from {', '.join(NAMES)}")


def stop_words(code: str) -> list[str]:
    own = _REPLACED.get(code) or _FUNCTION_WORDS.get(code)
    return [*(own.split() if own else _usual_list(code)), *_ADDED.get(code, "").split()]


def _usual_list(code: str) -> Iterable[str]:
    import stop_words as lists

    name = NAMES[code]
    words = lists.get_stop_words(name) if name in lists.AVAILABLE_LANGUAGES else []
    return words if len(set(words)) <= _LONGEST_LIST else ()


def choose_stemmer(language: str, wanted: str | None) -> str:
    """The name of the stemmer that is wanted or, if none is, of the language's usual one."""
    usual = "snowball" if NAMES[language] in Stemmer.algorithms() else "none"
    stemmer = wanted or ("porter" if language == "en" else usual)
    if stemmer not in STEMMERS:
        raise UsageError(f"unknown stemmer {stemmer!r}; choose from {', '.join(STEMMERS)}")
    if language != "en" and stemmer not in (usual, "none"):
        raise UsageError(f"the {stemmer} stemmer does not know {language!r}; use {usual}")
    return stemmer


def load_stemmer(stemmer: str, language: str) -> Callable[[str], str]:
    if stemmer == "none":
        return str
    if stemmer == "nltk-porter":
        from nltk.stem.porter import PorterStemmer

        return PorterStemmer(PorterStemmer.ORIGINAL_ALGORITHM).stem
    algorithm = "porter" if stemmer == "porter" else NAMES[language]
    return Stemmer.Stemmer(algorithm, 0).stemWord  # its own cache is not safe across threads
