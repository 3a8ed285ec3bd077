"""A small motor book, and helpers that examine a model's table on it."""

import numpy as np
import pandas as pd

import fairlab


def generate_book(row_count=1500):
    random = np.random.default_rng(0)
    is_male = random.random(row_count) < 0.5
    book = pd.DataFrame(
        {
            "sex": np.where(is_male, "M", "F"),
            "age": random.integers(18, 80, row_count),
            "power": np.round(random.normal(80 + 25 * is_male, 15), 1),
            "region": random.choice(["A", "B", "C c"], row_count),
            "job": np.where(random.random(row_count) < 0.2 + 0.4 * is_male, "trade", "office"),
            "zone": random.integers(1, 4, row_count),
            "exposure": np.round(random.uniform(0.2, 1, row_count), 2),
        }
    )
    score = 0.012 * book.power - 0.01 * book.age + 0.3 * (book.job == "trade")
    book["claims"] = random.poisson(book.exposure * np.exp(score + 0.4 * (book.region == "B")))
    return book


BOOK = generate_book()


def write_table(directory, text):
    path = directory / "model.csv"
    path.write_text(text, encoding="utf-8")
    return path


def search_table(directory, text, book=BOOK):
    return fairlab.find_proxies(book, "sex", write_table(directory, text), epsilon=0.9)


def assert_scores(directory, text, expected, book=BOOK):
    """Assert that `predict` gives `expected`, and that the search examines the same score."""
    path = write_table(directory, text)
    predictions = fairlab.predict(path, book).prediction
    np.testing.assert_allclose(predictions, np.asarray(expected, float), rtol=1e-9, atol=1e-12)
    result = search_table(directory, text, book)
    association = np.corrcoef(expected, book.sex == "M")[0, 1] ** 2
    np.testing.assert_allclose(result["proxies"].model_association[0], association, rtol=1e-7)
