-- The score that people would give, from a random sample of their ratings and the judge's verdicts on every
-- reply (prediction-powered inference, as tuned in PPI++). One row per current judged cell that has ratings.
-- Questions are the independent samples. A reply with no text is on no sheet, and counts as 0.
--
-- @@per: benchmark
-- @@needs: FROM rated_replies
-- @value: The corrected score, as a fraction. However biased the judge is, it estimates people's score.
-- @ci_low: The lower end of its 95% interval.
-- @ci_high: The upper end of that interval.
-- @judge_value: The judge's own score. NULL where there is no judge.
-- @rating_value: The estimate from the ratings alone.
-- @rating_ci_low: The lower end of its 95% interval.
-- @rating_ci_high: The upper end of that interval.
-- @judge_weight: How far the judge is relied on, from 0 to 1. It is 0 until ten questions have a rating.
-- @n: The cell's replies.
-- @n_rated: Those that have a rating.
WITH judged_cells AS MATERIALIZED (
    SELECT row_number() OVER () AS cell, *
    FROM cells
    SEMI JOIN rated_replies USING (model, benchmark, shots)
    WHERE headline_metric = 'judge_score'
),

replies AS MATERIALIZED (
    SELECT
        cell, item_id, scores.value AS verdict, coalesce(verdict, 0) AS f, y,
        (y IS NOT NULL OR (outcome = 'answered' AND regexp_matches(response, '\S')))::INTEGER AS has_text
    FROM scores
    JOIN judged_cells USING (model, benchmark, shots)
    JOIN predictions USING (model, benchmark, shots, item_id, variant)
    LEFT JOIN (
        SELECT model, benchmark, shots, item_id, variant, fixed_sum(rating) / count(*) AS y FROM rated_replies GROUP BY ALL
    ) USING (model, benchmark, shots, item_id, variant)
    WHERE metric = 'judge_score'
),

samples AS MATERIALIZED (
    SELECT
        cell, count(*) AS n, count(y) AS n_rated, count(DISTINCT item_id) FILTER (y IS NOT NULL) AS rated_items,
        sum(has_text) / n AS text_share,
        fixed_sum(verdict) / n AS judge_value,
        fixed_sum(f * has_text) / sum(has_text) AS all_f,
        fixed_sum(if(y IS NULL, 0, f)) / n_rated AS rated_f,
        fixed_sum(y) / n_rated AS rated_y,
        fixed_sum(y * y) / n_rated - rated_y ** 2 AS y_variance,
        fixed_sum(if(y IS NULL, 0, f * f)) / n_rated - rated_f ** 2 AS f_variance,
        fixed_sum(f * y) / n_rated - rated_f * rated_y AS covariance,
        if(rated_items < 10 OR f_variance < 1e-9, 0, greatest(0, least(1, covariance / f_variance))) AS judge_weight
    FROM replies
    GROUP BY cell
),

-- With a weight of 0, the same estimator uses the ratings alone.
estimators AS MATERIALIZED (
    SELECT
        *, if(is_corrected, judge_weight, 0) AS w, rated_y - w * rated_f AS correction,
        text_share * (w * all_f + correction) AS estimate,
        sqrt(rated_items / greatest(rated_items - if(w > 0, 3, 1), 1)) AS for_few_ratings
    FROM samples, (VALUES (true), (false)) kinds(is_corrected)
),

influences AS (
    SELECT
        cell, is_corrected,
        fixed_sum(
            (has_text * (w * f + correction) - estimate) / n
            + coalesce(y - w * f - correction, 0) * for_few_ratings * text_share / n_rated
        ) AS influence
    FROM replies JOIN estimators USING (cell)
    GROUP BY cell, is_corrected, item_id
),

intervals AS MATERIALIZED (
    SELECT
        *, greatest(0, least(1, estimate)) AS value,
        -- A judge can match a small sample by luck, so room is left for a disagreement that it did not show.
        effective_n(value, spread + 2 * w * y_variance * (1 - n_rated / n) / n_rated ** 2, rated_items) AS size,
        wilson_bound(value, size, -1) AS ci_low, wilson_bound(value, size, 1) AS ci_high
    FROM estimators
    JOIN (
        SELECT cell, is_corrected, sum(influence ** 2 ORDER BY influence) AS spread FROM influences GROUP BY ALL
    ) USING (cell, is_corrected)
)

SELECT
    model, benchmark, shots, a.value, a.ci_low, a.ci_high, a.judge_value,
    b.value AS rating_value, b.ci_low AS rating_ci_low, b.ci_high AS rating_ci_high,
    a.judge_weight, a.n, a.n_rated, judged_by, scale_top, is_sample, is_limited, is_partial, is_unreviewed, caveats
FROM judged_cells JOIN intervals a USING (cell) JOIN intervals b USING (cell)
WHERE a.is_corrected AND NOT b.is_corrected
ORDER BY benchmark, model, shots
