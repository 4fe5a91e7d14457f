"""Free text as numbers: the leading singular vectors of its words' TF-IDF.

This is latent semantic analysis (Deerwester and others, 1990). A word counts by the log of how
often a text has it, times the log of how rare it is among the texts.
"""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import sparse

from .._caching import Cached, cached
from .._numerics import Array, linalg
from .._records import record

_UNSPACED = (
    "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, in which each sign counts as a word
)
_SEPARATOR = re.compile(r"[|;,]")
_MOST_WORDS = 10_000  # the commonest; each takes 200 bytes in a saved model
_COMPONENTS = 50
_TEXTS_PER_COMPONENT = 4
_LEARNING_TEXTS = 20_000
_PHRASE = 2.5  # mean numbers of words
_SENTENCE = 5
_FEWEST_LISTS = 12  # fewer do as well as the levels of a category
_LOWER_CASE = 0.4  # of a phrase's words; a name has capitals on nearly all


@cache
def _word() -> re.Pattern[str]:
    """Python's \\w leaves out the vowel signs that Indian scripts write within a word."""
    signs = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]+|[{signs}])+")


def split(text: str, splitting: str) -> list[str]:
    """Return a text's "words", its "tags" between separators, or its runs of "letters"."""
    text = text.casefold()
    if splitting == "tags":
        return [tag for part in _SEPARATOR.split(text) if (tag := "_".join(part.split()))]
    return re.findall(r"\w+" if splitting == "letters" or text.isascii() else _word(), text)


def is_list(texts: list[str]) -> bool:
    """Say whether these are many combinations of a few tags, such as pool|lift."""
    some = texts[:: len(texts) // 2000 + 1]
    if len(some) <= _FEWEST_LISTS or 2 * sum(bool(_SEPARATOR.search(t)) for t in some) < len(some):
        return False
    tags = [tag for text in some for tag in split(text, "tags")]
    return len(tags) > 4 * len(set(tags)) and not any(map(str.isdigit, tags))


def is_prose(texts: list[str]) -> bool:
    """Say whether these are phrases or sentences, rather than names or IDs."""
    some = texts[:: len(texts) // 500 + 1]
    spaced = (re.sub(f"[{_UNSPACED}]", r" \g<0> ", text[:1000]) for text in some)
    words = [w for text in spaced for w in text.split() if re.match(r"\W*[^\W\d_]+(\W|$)", w)]
    lower = sum(not word[0].isupper() for word in words) >= _LOWER_CASE * len(words)
    return len(words) >= (_PHRASE if lower else _SENTENCE) * len(some)


@record("vocabulary", "words rarities components splitting counts")
@dataclass(frozen=True)
class Vocabulary(Cached):
    """The words that recur, and what each adds to a text's components."""

    words: str  # with a space between each two
    rarities: Array  # (words,)
    components: Array  # (words, components)
    splitting: str  # as `split` takes it
    counts: Array  # (words,) of the rows that have each, at least

    @classmethod
    def learn(
        cls, texts: list[str], splitting: str = "words", sizes: Mapping[str, int] | None = None
    ) -> "Vocabulary | None":
        """Learn from distinct texts, each in so many rows, unless they share no words."""
        texts = texts[:: len(texts) // _LEARNING_TEXTS + 1]
        counts: Counter[str] = Counter()
        in_rows: Counter[str] = Counter()
        for text in texts:
            own = set(split(text, splitting))
            counts.update(own)
            in_rows.update(dict.fromkeys(own, sizes[text] if sizes else 1))
        words = sorted((w for w in counts if counts[w] > 1), key=lambda w: (-counts[w], w))
        words = words[:_MOST_WORDS]
        if not words:
            return None
        rarities = 1 + np.log((1 + len(texts)) / (1 + np.array([counts[w] for w in words])))
        n_rows = np.array([in_rows[word] for word in words])
        vocabulary = cls(" ".join(words), rarities, np.empty(0), splitting, n_rows)
        if splitting == "tags" and len(words) <= _COMPONENTS:
            return replace(vocabulary, components=np.eye(len(words), dtype=np.float32))
        A = vocabulary.tf_idf(texts)
        count = min(_COMPONENTS, len(texts) // _TEXTS_PER_COMPONENT)
        # A random start and a few powers find the leading directions (Halko and others, 2011).
        axes = np.random.default_rng(0).normal(size=(2 * count, len(words)))
        for _ in range(6):
            values, axes = linalg.principal_axes((A.T @ (A @ axes.T)).T)
        axes = axes[values > 1e-9 * values[0]][:count]
        return replace(vocabulary, components=axes.T.astype(np.float32))

    def without_rare(self, fewest: int) -> "Vocabulary":
        """Leave out the words that fewer rows have."""
        kept = self.counts >= fewest
        words = " ".join(itertools.compress(self.words.split(" "), kept))
        parts = self.rarities[kept], self.components[kept], self.splitting, self.counts[kept]
        return Vocabulary(words, *parts)

    @cached
    def _index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words.split())}

    def tf_idf(self, texts: list[str]) -> sparse.csr_array:
        """Return a row for each text. It has length 1, but for tags, whose effects add."""
        known = self._index
        found = [[known[w] for w in split(text, self.splitting) if w in known] for text in texts]
        words = np.array([index for each in found for index in each], dtype=np.intp)
        rows = np.repeat(np.arange(len(texts)), list(map(len, found)))
        A = sparse.csr_array((np.ones(len(words)), (rows, words)), (len(texts), len(known)))
        A.sum_duplicates()
        A.data = (1 + np.log(A.data)) * self.rarities[A.indices]
        rows = np.repeat(np.arange(len(texts)), np.diff(A.indptr))
        if self.splitting != "tags":
            A.data /= np.sqrt(np.bincount(rows, A.data**2))[rows]
        return A

    def __call__(self, texts: list[str]) -> Array:
        """Return the (n, components) values; zeros for a text with no known word."""
        A = self.tf_idf(texts)
        used, inverse = np.unique(A.indices, return_inverse=True)
        return (
            sparse.csr_array((A.data, inverse, A.indptr), (len(texts), len(used)))
            @ self.components[used]
        )
