"""Finding a patient's ids and name in free text when only keyed hashes of them are known."""

import re
from collections.abc import Callable, Iterator
from itertools import combinations, product

_SEPARATORS = ("-", " ", "/", ".", "_")
_MAX_RUN_COUNT = 5
_MAX_ID_LENGTH = 24
_MIN_ID_LENGTH = 4
"""A shorter id is recognized only as it was first written."""
_RUN = re.compile(r"[^\W\d_]+|\d+")


def find_ids(text: str, is_id: Callable[[str], bool]) -> set[str]:
    """Return the ids that `text` holds with any separators, each spelled as `is_id` accepts it."""
    candidates = {*re.findall(r"\w+(?:[-./]\w+)*", text), *re.findall(r"\w+", text)}
    for phrase in re.findall(r"[^\W_]+(?:[\W_]{1,3}[^\W_]+)*", text):
        runs = _RUN.findall(phrase)
        for start, count in product(range(len(runs)), range(1, _MAX_RUN_COUNT + 1)):
            candidates.update(_generate_spellings(runs[start : start + count]))
    return set(filter(is_id, candidates))


def find_name_words(text: str, hash_name: Callable[[str], frozenset[str]], name: frozenset[str]) -> set[str]:
    """Return the words of `text` whose hashes are among those of `name`, also where two are run together."""
    name_words = set()
    for word in set(re.findall(r"[^\W\d_]+(?:['\u2019][^\W\d_]+)?", text)):
        # With an apostrophe, the word may be O'Brien or a possessive.
        for part in {word, *re.split("['\u2019]", word)}:
            if hash_name(part) & name:
                name_words.add(part)
        for index in range(2, min(len(word), _MAX_ID_LENGTH) - 1):
            if hash_name(word[:index]) & name and hash_name(word[index:]) & (name - hash_name(word[:index])):
                name_words.add(word)
    return name_words


def _generate_spellings(runs: list[str]) -> Iterator[str]:
    """Yield the runs joined by any separators, and their characters split in up to three parts."""
    compact = "".join(runs)
    digit_count = sum(map(str.isdecimal, compact))
    if not _MIN_ID_LENGTH <= len(compact) <= _MAX_ID_LENGTH or digit_count < max(2, len(compact) / 3):
        return
    yield compact
    yield from (separator.join(runs) for separator in _SEPARATORS)
    if len(runs) <= 4:
        for separators in product(("", *_SEPARATORS), repeat=len(runs) - 1):
            yield "".join(run + separator for run, separator in zip(runs, (*separators, ""), strict=True))
    for separator, (first, second) in product(_SEPARATORS, combinations(range(len(compact)), 2)):
        yield separator.join(filter(None, (compact[:first], compact[first:second], compact[second:])))
