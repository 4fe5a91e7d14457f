import numpy as np
import pandas as pd
import pytest
from helpers import close, compiled
from sklearn.feature_extraction.text import TfidfVectorizer

import minlearn as ml
from minlearn._data.text import Vocabulary, is_prose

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
