-- Whether a judge prefers long replies, or the one in a certain place. One row per benchmark and judge.
-- Lengths are taken as logarithms. A correlation is NULL where either side does not vary.
--
-- @@per: benchmark
-- @@needs: FROM judge_verdicts
-- @n: Its verdicts.
-- @length_correlation: Of score and length, over all verdicts. Long replies may really be better.
-- @length_correlation_within: The same among the replies to one question, so it needs several models or repeats.
-- @n_rated: The verdicts on replies that people have rated.
-- @length_correlation_beyond_people: Of length and how far the judge scores above people. Above 0, it favours length.
-- @n_pairs: The pairs of replies that it compared in both orders.
-- @order_consistency: The share of those with the same outcome in both.
-- @first_share: The share of all wins that went to the reply shown first, with a tie as half. A fair judge has 0.5.
-- @p_position: Two-sided, of a sign test over questions that neither place is preferred.
WITH sized AS (
    SELECT
        *, ln(1 + length) AS size,
        round(size - all_sizes / rivals, 8) AS size_gap, round(score - all_scores / rivals, 8) AS score_gap
    FROM judge_verdicts
    JOIN (
        SELECT
            benchmark, judge, item_id, turn, count(*) AS rivals,
            fixed_sum(ln(1 + length)) AS all_sizes, fixed_sum(score) AS all_scores
        FROM judge_verdicts
        GROUP BY ALL
    ) USING (benchmark, judge, item_id, turn)
),

lengths AS (
    SELECT
        benchmark, judge, count(*) AS n,
        nullif(corr(score, size ORDER BY score, size), 'nan') AS length_correlation,
        nullif(corr(score_gap, size_gap ORDER BY score_gap, size_gap), 'nan') AS length_correlation_within,
        count(rating) AS n_rated,
        nullif(corr(round(score - rating, 8), size ORDER BY score, rating, size), 'nan')
            AS length_correlation_beyond_people
    FROM sized
    GROUP BY ALL
),

-- A score is the candidate's share of the win, so `lean` is 1 where the first place won both times.
questions AS (
    SELECT
        benchmark, judge, count(*) AS pairs, count_if(a.score = b.score) AS consistent, sum(a.score - b.score) AS lean
    FROM judge_verdicts a JOIN judge_verdicts b USING (model, benchmark, shots, item_id, variant, judge)
    WHERE NOT a.is_swapped AND b.is_swapped
    GROUP BY benchmark, judge, item_id
),

places AS (
    SELECT
        benchmark, judge, sum(pairs)::BIGINT AS n_pairs,
        sum(consistent) / sum(pairs) AS order_consistency,
        0.5 + sum(lean) / sum(pairs) / 2 AS first_share,
        least(1, 2 * binomial_tail(greatest(count_if(lean > 0), count_if(lean < 0)), count_if(lean <> 0), 0.5))
            AS p_position
    FROM questions
    GROUP BY benchmark, judge
)

FROM lengths LEFT JOIN places USING (benchmark, judge)
ORDER BY benchmark, judge
