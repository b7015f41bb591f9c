"""Random sentences from a small grammar, so that the demo needs no downloaded text."""

from random import Random

ADJECTIVES = "old young quiet quick brown lazy clever brave gentle tall small happy jolly wise proud weary".split()
SUBJECT_NOUNS = "baker sailor farmer queen judge miller weaver doctor painter tailor hunter poet monk clerk".split()
VERBS = "finds makes takes keeps sells buys mends paints carries hides wants brings fixes loves weighs".split()
OBJECT_NOUNS = """box book boat coat cart cake map lamp letter ladder basket jacket kettle bell ball wheel vase
quilt""".split()
PREPOSITIONS = "near under behind beside beyond in by".split()
LOCATION_NOUNS = "river bridge market garden castle harbour forest meadow village tower plaza mill".split()
OOV_NOUNS = """anchor barrel candle dragon engine feather glove hammer island jewel kitten lantern mirror needle
orchard pepper rabbit saddle thimble umbrella violin window yarn zebra""".split()


def generate_sentence(rng: Random, *, unknown_word: bool = False) -> str:
    """Return a sentence such as "the old baker mends a boat".

    If `unknown_word` is true, its object is one of OOV_NOUNS, which occur in no sentence otherwise.
    """

    def generate_noun_phrase(nouns: list[str]) -> list[str]:
        adjectives = [rng.choice(ADJECTIVES)] if rng.random() < 0.35 else []
        return [rng.choice(["the", "the", "a", "my", "our"]), *adjectives, rng.choice(nouns)]

    object_nouns = OOV_NOUNS if unknown_word else OBJECT_NOUNS
    words = [*generate_noun_phrase(SUBJECT_NOUNS), rng.choice(VERBS), *generate_noun_phrase(object_nouns)]
    if rng.random() < 0.4:
        words += [rng.choice(PREPOSITIONS), *generate_noun_phrase(LOCATION_NOUNS)]
    return " ".join(words)
