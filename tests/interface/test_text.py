import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import close, compiled
from sklearn.feature_extraction.text import TfidfVectorizer

import minlearn as ml
from minlearn._data.text import Vocabulary, is_prose, split

pytestmark = compiled
FILLER = "the parcel came on a day when it was quite what we had been told to expect"


def reviews(rng, n):
    liked = rng.random(n) < 0.5
    words = np.where(liked, rng.choice(["great", "lovely"], n), rng.choice(["awful", "broken"], n))
    texts = [" ".join(rng.permutation([word, *rng.choice(FILLER.split(), 5)])) for word in words]
    return pd.DataFrame({"size": rng.normal(size=n), "review": texts}), liked


def test_components_are_singular_vectors_of_tf_idf(rng):
    texts = reviews(rng, 200)[0].review.tolist()
    theirs = TfidfVectorizer(min_df=2, sublinear_tf=True, token_pattern=r"\w+").fit_transform(texts)
    U, values, _ = np.linalg.svd(theirs.toarray(), full_matrices=False)
    close(np.abs(Vocabulary.learn(texts)(texts)), np.abs(U * values), 1e-5)


@pytest.mark.parametrize("Model", [ml.MLMClassifier, ml.RLSClassifier])
def test_words_are_used_saved_and_explained(rng, Model, tmp_path):
    X, y = reviews(rng, 300)
    X.loc[3, "review"] = None
    ml.save(Model().fit(X[:200], y[:200]), tmp_path / "model.npz")
    model = ml.load(tmp_path / "model.npz")
    assert model.score(X[200:], y[200:]) > 0.9
    assert model.n_features_in_ == 2 and model.feature_importances_[1] > 0.9
    new = pd.DataFrame({"size": 0.0, "review": ["GREAT, lovely!", "Awful", "ünknown", "", None]})
    P, reasons = model.predict_proba(new), model.explain(new)
    assert P[0, 1] > 0.5 > P[1, 1]
    close(P[2:], P[[2, 2, 2]])
    assert reasons.values.shape == (5, 2) and reasons.data[0, 1] == "GREAT, lovely!"
    with pytest.raises(ValueError, match="free text"):
        model.effect("review")


@pytest.mark.parametrize(
    ("form", "prose"),
    [
        ("Ada Mary Lovelace{}", False),
        ("Lovelace, Mrs. Ada (Mary {})", False),
        ("user{}@example.org", False),
        ("ab-{}-cd ef-01", False),
        ("{} High Street", False),
        ("printer {} will not start", True),
        ("How To Bake {} Loaves In One Day", True),
    ],
)
def test_names_and_ids_are_not_prose(form, prose):
    assert is_prose([form.format(i) for i in range(50)]) == prose


@pytest.mark.parametrize("Model", [ml.MLMRegressor, ml.RLSRegressor])
def test_one_telling_word_is_not_lost(rng, Model):
    words = ["".join(word) for word in itertools.product("bcdfgh", "aeiou", "klmnprst", "aeiou")]
    damaged = rng.random(1500) < 0.08
    notes = [" ".join([*rng.choice(words, 25), "damaged" * int(flag)]) for flag in damaged]
    X, y = pd.DataFrame({"note": notes}), 4 * damaged + 0.3 * rng.normal(size=1500)
    assert Model().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.85


def test_lists_of_tags(rng):
    tags = np.array(["pool", "lift", "air con", "garden", "garage", "cellar", "view", "oven"])
    has = rng.random((700, 8)) < 0.4
    X = pd.DataFrame({"extras": ["|".join(tags[row]) for row in has]})
    y = has @ rng.normal(size=8) + 0.1 * rng.normal(size=700)
    assert ml.MLMRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.96


def test_words_of_other_scripts(rng):
    assert split("किताब अच्छी है, 很好", "words") == ["किताब", "अच्छी", "है", "很", "好"]
    liked = rng.random(300) < 0.5
    texts = [
        "".join([*rng.choice(list("我们今天买了这个东西很快到家"), 6), "坏好"[int(k)]])
        for k in liked
    ]
    X = pd.DataFrame({"review": texts})
    assert ml.MLMClassifier().fit(X[:200], liked[:200]).score(X[200:], liked[200:]) > 0.9
