"""Words are matched as people write them."""

import pytest

from memoryd_conformance.api import KEYWORD, VECTOR, ids, memory, text

# A query, and a text that does not have it letter for letter.
_FORMS = {
    "user avatar": "loadUserAvatar caches for an hour",
    "parse_http_header": "It is all in parseHTTPHeader",
    "email": "Send an e-mail to the office",
    "color": "The colours of the wall",
    "Helm": "Der Fahrradhelm hängt im Flur",
    "Garten": "Die Gartenschere liegt oben",
    "Mueller": "I had lunch with Herr Müller",
    "Bücher": "Drei Buecher verliehen",
    "лодка": "Мы продали лодку",
    "avion": "L'avion part demain",
    "cheval": "Deux chevaux sont malades",
    "gatto": "Ho adottato due gatti",
    "vender": "Vendimos la casa",
    "samochód": "Jedziemy samochodem",
    "kitap": "Kitabı masada unuttum",
    "kutya": "A kutyát sétáltatom",
    "talo": "Asumme isossa talossa",
    "beli": "Saya membeli sepeda",
    "مدرسة": "ذهبنا إلى الحديقة والمدرسة",
    "ספר": "קראתי את הספר",
    "σκύλος": "Το φαγητό του σκύλου",
}


def test_a_word_is_found_in_its_other_forms_and_spellings(api):
    api.upsert(*(memory(query, content) for query, content in _FORMS.items()))
    assert {query: ids(api.search(query, mode=KEYWORD)) for query in _FORMS} == {
        query: [query] for query in _FORMS
    }


def test_the_word_itself_comes_before_its_other_forms(api):
    api.upsert(memory("compound", "Der Fahrradhelm fehlt"), memory("exact", "Der Helm fehlt"))
    assert ids(api.search("Helm", mode=KEYWORD)) == ["exact", "compound"]


def test_an_english_text_is_not_found_by_part_of_a_word(api):
    api.upsert(memory("a", "The passport is with the carpenter"))
    assert [ids(api.search(query, mode=KEYWORD)) for query in ("port", "carp")] == [[], []]


def test_tags_are_words_for_as_long_as_they_are_there(api):
    api.upsert(memory("a", "Booked the ferry", tags=["sardinia", "summerTrip"]), memory("b", "x"))
    assert [ids(api.search(query, mode=KEYWORD)) for query in ("sardinia", "trip")] == [["a"]] * 2
    api.upsert(memory("a", "Booked the ferry"))
    assert api.search("sardinia", mode=KEYWORD) == []


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ("2.3.1", ("1.2.3", "3.2.1", "2.3.10")),
        ("10.0.1.2", ("10.0.2.1", "10.1.0.2")),
        ("ana.lee@example.com", ("lee.ana@example.com", "ana.lee@example.org")),
    ],
)
def test_the_parts_of_an_identifier_count_in_their_order(api, wanted, others):
    api.upsert(*(text(each, f"What changed in release {each}: fixes") for each in others))
    api.upsert(text(wanted, f"Version {wanted} adds a dark theme"))
    assert ids(api.search(f"What changed in release {wanted}?"))[0] == wanted


_UNKNOWN_SCRIPTS = {
    "Πού είναι το ποδήλατο;": (
        "Άφησα χθες το ποδήλατο έξω από τον σταθμό",
        "Πού και πού βρέχει το βράδυ",
        "Το σπίτι είναι παλιό",
        "Η αδελφή μου είναι γιατρός",
        "Το τρένο φεύγει νωρίς",
        "Πότε είναι το πάρτι;",
        "Ο καφές είναι πικρός",
        "Το παιδί κοιμάται",
        "Πόσο κάνει το ψωμί;",
        "Το ποτάμι είναι βαθύ",
        "Ποιος πήρε το πορτοφόλι;",
        "Πού πήγες το πρωί;",
    ),
    "मेरी साइकिल कहाँ है?": (
        "कल साइकिल स्टेशन के बाहर छोड़ दी थी",
        "मेरी बहन डॉक्टर है",
        "मेरी चाय ठंडी है",
        "घर पुराना है",
        "तुम कहाँ रहते हो?",
        "मेरी किताब नई है",
        "बाज़ार कहाँ है?",
        "बच्चा सो रहा है",
        "नदी गहरी है",
        "ट्रेन जल्दी जाती है",
        "मेरी माँ घर पर है",
        "रोटी महँगी है",
    ),
}


@pytest.mark.parametrize("query", _UNKNOWN_SCRIPTS, ids=["greek", "hindi"])
def test_a_rare_word_outvotes_a_model_that_does_not_know_the_script(api, query):
    api.upsert(*(text(str(n), each) for n, each in enumerate(_UNKNOWN_SCRIPTS[query])))
    assert ids(api.search(query, mode=VECTOR))[0] != "0"
    assert ids(api.search(query))[0] == "0"
