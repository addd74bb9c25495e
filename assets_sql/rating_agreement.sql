-- How well the automatic verdicts agree with people. One row per benchmark, metric and rater, and one for the
-- mean of all who rated each response.
--
-- @@per: benchmark
-- @@needs: FROM rating_verdicts
-- @rater: NULL for all raters together.
-- @n: Rated responses.
-- @n_superseded: Those that are no longer current. They keep the verdict from when the sheet was made.
-- @mean_rating: The mean of the ratings.
-- @mean_value: The mean of the automatic verdicts.
-- @pearson: The correlation of the two. NULL where either does not vary.
-- @spearman: The correlation of their ranks.
-- @agreement: The share of responses where both, or neither, say fully right. Together, it takes most raters.
-- @kappa: Cohen's kappa of that. NULL where both always say the same one thing.
WITH by_rater AS (
    -- The same response may have been on several sheets.
    SELECT
        benchmark, metric, rater, hash(model, shots, item_id, variant, response) AS rated, value,
        fixed_sum(rating) / count(*) AS rating, bool_or(is_current) AS is_current
    FROM rating_verdicts
    WHERE value IS NOT NULL
    GROUP BY benchmark, metric, rater, rated, value
),

responses AS (
    SELECT
        benchmark, metric, rater, value,
        round(fixed_sum(by_rater.rating) / count(*), 10) AS rating,
        (2 * count_if(by_rater.rating = 1) > count(*))::INTEGER AS person,
        (value = 1)::INTEGER AS machine,
        bool_or(is_current) AS is_current
    FROM by_rater
    GROUP BY benchmark, metric, rated, value, ROLLUP (rater)
),

ranked AS (
    SELECT
        *,
        rank() OVER (pool ORDER BY rating) + count(*) OVER (pool ORDER BY rating) AS rating_rank,
        rank() OVER (pool ORDER BY value) + count(*) OVER (pool ORDER BY value) AS value_rank
    FROM responses
    WINDOW pool AS (PARTITION BY benchmark, metric, rater)
)

SELECT
    benchmark, metric, rater, count(*) AS n, count(*) FILTER (NOT is_current) AS n_superseded,
    fixed_sum(rating) / n AS mean_rating,
    fixed_sum(value) / n AS mean_value,
    nullif(corr(rating, value ORDER BY rating, value), 'nan') AS pearson,
    nullif(corr(rating_rank, value_rank ORDER BY rating, value), 'nan') AS spearman,
    avg((person = machine)::INTEGER) AS agreement,
    kappa(agreement, avg(person) * avg(machine) + (1 - avg(person)) * (1 - avg(machine))) AS kappa
FROM ranked
GROUP BY benchmark, metric, rater
ORDER BY benchmark, metric, rater NULLS FIRST
