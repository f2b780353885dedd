"""`audit` against cleanlab, on news texts whose labels people got wrong."""

import csv

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

import lexpack
from benchmarks.harness import Bench
from lexpack.runtime.threads import cores


def run(bench: Bench) -> None:
    path = bench.data / "noisy_ag_news" / "samples10000valMed.csv"

    def read():
        with path.open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def ours():
        result = lexpack.audit(path, text="text", label="label")
        assert len(result.suspects)
        return result

    def peer():
        rows = read()
        labels = np.array([int(row["label"]) for row in rows])
        model = make_pipeline(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
            LogisticRegression(alpha=1 / 10, max_iter=1000),
        )
        texts = [row["text"] for row in rows]
        chances = cross_val_predict(model, texts, labels, method="predict_proba", n_jobs=cores())
        return 1 - get_label_quality_scores(labels, chances)

    def check(results):
        is_wrong = [row["label"] != row["gt"] for row in read()]
        own = results["lexpack"]
        note = (
            f"cleanlab {average_precision_score(is_wrong, results['cleanlab']):.2%}; "
            f"{own.estimated_wrong:,} estimated wrong, of {sum(is_wrong):,}"
        )
        bench.score("average precision", average_precision_score(is_wrong, own.scores), 65, note)

    bench.compare("audit NoisyAG-News", {"lexpack": ours, "cleanlab": peer}, check=check, target=20)
