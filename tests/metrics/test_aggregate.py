import numpy
import pytest
import statsmodels.api
from hypothesis import given
from hypothesis import strategies as st

from seekqa.metrics.statistics import clustered_stderr, heq_d, heq_d_stderr, mean

items = st.lists(st.tuples(st.sampled_from("abcd"), st.floats(0, 1)), min_size=1, max_size=20)


@pytest.mark.parametrize("seed", range(5))
def test_clustered_stderr_equals_statsmodels(seed):
    generator = numpy.random.default_rng(seed)
    clusters = generator.integers(0, 3 + 5 * seed, size=60)
    values = generator.random(60) + clusters / 10
    fit = statsmodels.api.OLS(values, numpy.ones(60)).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}
    )
    assert clustered_stderr(zip(clusters, values, strict=True)) == pytest.approx(fit.bse[0], 1e-12)


@given(items)
def test_repeating_every_question_does_not_shrink_the_error(pairs):
    assert clustered_stderr(pairs * 3) == pytest.approx(clustered_stderr(pairs), abs=1e-12)


@given(items, st.randoms())
def test_order_changes_no_bit(pairs, generator):
    shuffled = generator.sample(pairs, len(pairs))
    assert clustered_stderr(shuffled) == clustered_stderr(pairs)
    assert mean(v for _, v in shuffled) == mean(v for _, v in pairs)


def test_too_little_data_is_not_a_number():
    assert clustered_stderr([("a", 1.0), ("a", 0.0), ("b", None)]) == "N/A"
    assert mean([None]) == heq_d([("a", 2, True)]) == "N/A"


def test_heq_d_counts_whole_dialogues_only():
    turns = [("a", 2, True), ("b", 2, True), ("cut", 3, False), ("a", 2, True), ("b", 2, False)]
    assert heq_d(turns) == 0.5
    assert heq_d_stderr((turn[0], turn) for turn in turns) == 0.5
