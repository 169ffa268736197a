"""Entity-level scores for sequences of tags."""

import re
from collections.abc import Collection, Sequence

# A tag's place in its entity: the beginning, the inside, the end, or all of it.
_PLACES = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S", "W": "S"}
_FORMS = (
    re.compile(r"(?P<place>[A-Za-z])(?:[-_:](?P<kind>.+))?"),
    re.compile(r"(?:(?P<kind>.+)[-_:])?(?P<place>[A-Za-z])"),
)
_OUTSIDE = ("O", "o", "0", "_")

# The place and the type that each tag gives its word.
_Scheme = dict[str, tuple[str, str]]
# The number of a sentence, the type, and the first and the last word.
Entity = tuple[int, str, int, int]


def entity_scores(
    outputs: Sequence[Sequence[str]], targets: Sequence[Sequence[str]], tags: Collection[str] = ()
) -> dict[str, float]:
    """Scores tags as the CoNLL-2003 script does. An entity counts if its span and type are right.

    The tags may follow IO, IOB1, IOB2, IOE, IOBES, BILOU or BMES, with the letter before or after the
    type. An `I-` tag that continues nothing starts an entity.

    Args:
        outputs: The predicted tags of each sentence, such as `["B-PER", "I-PER", "O"]`.
        targets: The true tags, one for each predicted tag.
        tags: Any other tags of the data set, which help to recognize its scheme.

    Returns:
        `accuracy` over words. If the tags mark entities in a known scheme, also `entity_precision`,
        `entity_recall` and `entity_f1`, each from 0 to 1.
    """
    pairs = list(zip(outputs, targets, strict=True))
    is_correct = [a == b for output, target in pairs for a, b in zip(output, target, strict=True)]
    scores = {"accuracy": sum(is_correct) / max(len(is_correct), 1)}
    found, true = entities(outputs, targets, tags)
    if true:
        correct = len(found & true)
        scores["entity_precision"] = correct / max(len(found), 1)
        scores["entity_recall"] = correct / len(true)
        scores["entity_f1"] = 2 * correct / (len(found) + len(true))
    return scores


def entities(
    outputs: Sequence[Sequence[str]], targets: Sequence[Sequence[str]], tags: Collection[str] = ()
) -> tuple[set[Entity], set[Entity]]:
    """Returns the predicted and the true entities, or none if the tags follow no known scheme."""
    scheme, unknown = _scheme({*tags, *(tag for each in [*outputs, *targets] for tag in each)})
    found, true = (
        {(n, *entity) for n, each in enumerate(side) for entity in _entities(each, scheme)}
        for side in (outputs, targets)
    )
    return (set(), set()) if unknown else (found, true)


def unknown_tags(tags: Collection[str]) -> list[str]:
    """Returns the tags that follow no known scheme, if the others show that they mark entities."""
    return _scheme(tags)[1]


def _scheme(tags: Collection[str]) -> tuple[_Scheme, list[str]]:
    """Returns what the tags mean, which is nothing for parts of speech, and those that are unclear."""
    inside = sorted(set(tags).difference(_OUTSIDE))

    def read(form: re.Pattern[str]) -> _Scheme:
        found = ((tag, match) for tag in inside if (match := form.fullmatch(tag)))
        return {
            t: (_PLACES[m["place"].upper()], m["kind"] or "")
            for t, m in found
            if m["place"].upper() in _PLACES
        }

    scheme = max(map(read, _FORMS), key=len)
    if len(scheme) == len(inside):
        return scheme, []
    if any(kind and place in "BI" for place, kind in scheme.values()) and (
        "O" in tags or 2 * len(scheme) >= len(inside)
    ):
        return scheme, [tag for tag in inside if tag not in scheme]
    if "O" not in tags:
        return {}, []
    marked = [tag for tag in inside if len(tag) > 2 and _FORMS[0].fullmatch(tag)]
    return {tag: ("I", tag) for tag in inside}, marked


def _entities(tags: Sequence[str], scheme: _Scheme) -> list[tuple[str, int, int]]:
    """Returns the type, the first word and the last word of each entity."""
    found: list[tuple[str, int, int]] = []
    is_open = False
    for index, tag in enumerate(tags):
        if tag not in scheme:
            is_open = False
            continue
        place, kind = scheme[tag]
        continues = is_open and place in "IE" and found[-1][0] == kind
        found.append((kind, found.pop()[1] if continues else index, index))
        is_open = place in "BI"
    return found
