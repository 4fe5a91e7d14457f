"""Free text as numbers: the leading singular vectors of its words' TF-IDF.

This is latent semantic analysis (Deerwester and others, 1990). A word counts by the log of how
often a text has it, times the log of how rare it is among the texts.
"""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._caching import Cached, cached
from .._numerics import Array, linalg
from .._records import record

_WORD = re.compile(r"\w+")
_MOST_WORDS = 10_000  # the commonest; each takes 200 bytes in a saved model
_COMPONENTS = 50
_TEXTS_PER_COMPONENT = 4
_LEARNING_TEXTS = 20_000
_PHRASE = 2.5  # mean numbers of words
_SENTENCE = 5
_LOWER_CASE = 0.4  # of a phrase's words; a name has capitals on nearly all


def is_prose(texts: list[str]) -> bool:
    """Say whether these are phrases or sentences, rather than names or IDs."""
    some = texts[:: len(texts) // 500 + 1]
    words = [w for text in some for w in text.split() if re.match(r"\W*[^\W\d_]+(\W|$)", w)]
    lower = sum(not word[0].isupper() for word in words) >= _LOWER_CASE * len(words)
    return len(words) >= (_PHRASE if lower else _SENTENCE) * len(some)


@record("vocabulary", "words rarities components")
@dataclass(frozen=True)
class Vocabulary(Cached):
    """The words that recur, and what each adds to a text's components."""

    words: str  # with a space between each two
    rarities: Array  # (words,)
    components: Array  # (words, components)

    @classmethod
    def learn(cls, texts: list[str]) -> "Vocabulary | None":
        """Learn from distinct texts, unless they share no words."""
        texts = texts[:: len(texts) // _LEARNING_TEXTS + 1]
        counts = Counter(word for text in texts for word in set(_WORD.findall(text.casefold())))
        words = sorted((w for w in counts if counts[w] > 1), key=lambda w: (-counts[w], w))
        words = words[:_MOST_WORDS]
        if not words:
            return None
        rarities = 1 + np.log((1 + len(texts)) / (1 + np.array([counts[w] for w in words])))
        A = cls(" ".join(words), rarities, np.empty(0))._tf_idf(texts)
        count = min(_COMPONENTS, len(texts) // _TEXTS_PER_COMPONENT)
        # A random start and a few powers find the leading directions (Halko and others, 2011).
        axes = np.random.default_rng(0).normal(size=(2 * count, len(words)))
        for _ in range(6):
            values, axes = linalg.principal_axes((A.T @ (A @ axes.T)).T)
        axes = axes[values > 1e-9 * values[0]][:count]
        return cls(" ".join(words), rarities, axes.T.astype(np.float32))

    @cached
    def _index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words.split(" "))}

    def _tf_idf(self, texts: list[str]) -> sparse.csr_array:
        """Return a row of length 1 for each text."""
        known = self._index
        found = [[known[w] for w in _WORD.findall(text.casefold()) if w in known] for text in texts]
        words = np.array([index for each in found for index in each], dtype=np.intp)
        rows = np.repeat(np.arange(len(texts)), list(map(len, found)))
        A = sparse.csr_array((np.ones(len(words)), (rows, words)), (len(texts), len(known)))
        A.data = (1 + np.log(A.data)) * self.rarities[A.indices]
        rows = np.repeat(np.arange(len(texts)), np.diff(A.indptr))
        A.data /= np.sqrt(np.bincount(rows, A.data**2))[rows]
        return A

    def __call__(self, texts: list[str]) -> Array:
        """Return the (n, components) values; zeros for a text with no known word."""
        A = self._tf_idf(texts)
        used, inverse = np.unique(A.indices, return_inverse=True)
        return (
            sparse.csr_array((A.data, inverse, A.indptr), (len(texts), len(used)))
            @ self.components[used]
        )
