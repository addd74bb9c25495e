-- How well a judge agrees with another, and with people. One row per benchmark and pair, over the replies
-- that both have scored. Differences are in points of the judge's scale.
--
-- @@per: benchmark
-- @@needs: FROM judge_verdicts
-- @other_judge: The other judge, or NULL for the mean of people's ratings.
-- @n: The verdicts that were compared.
-- @mean_difference: How much higher this judge scores than the other.
-- @mean_distance: How far apart the two are on a reply, on average.
-- @pearson: The correlation of the two. NULL where either does not vary.
-- @spearman: The correlation of their ranks.
-- @agreement: The share of replies with the very same score.
-- @kappa: Cohen's kappa of that. NULL where both always give the same one score.
WITH pairs AS MATERIALIZED (
    SELECT benchmark, a.judge, b.judge AS other_judge, a.score AS own, b.score AS theirs
    FROM judge_verdicts a JOIN judge_verdicts b USING (model, benchmark, shots, item_id, variant, is_swapped)
    WHERE a.judge < b.judge
    UNION ALL
    SELECT benchmark, judge, NULL, score, rating FROM judge_verdicts WHERE rating IS NOT NULL
),

their_counts AS (SELECT benchmark, judge, other_judge, theirs AS own, count(*) AS matches FROM pairs GROUP BY ALL),

ranked AS (
    SELECT
        pairs.*, coalesce(matches, 0) AS matches,
        rank() OVER (pool ORDER BY pairs.own) + count(*) OVER (pool ORDER BY pairs.own) AS own_rank,
        rank() OVER (pool ORDER BY theirs) + count(*) OVER (pool ORDER BY theirs) AS their_rank
    FROM pairs
    LEFT JOIN their_counts c
        ON (pairs.benchmark, pairs.judge, pairs.own) = (c.benchmark, c.judge, c.own)
        AND pairs.other_judge IS NOT DISTINCT FROM c.other_judge
    WINDOW pool AS (PARTITION BY pairs.benchmark, pairs.judge, pairs.other_judge)
)

SELECT
    benchmark, judge, other_judge, count(*) AS n,
    fixed_sum(own - theirs) / n AS mean_difference,
    fixed_sum(abs(own - theirs)) / n AS mean_distance,
    nullif(corr(own, theirs ORDER BY own, theirs), 'nan') AS pearson,
    nullif(corr(own_rank, their_rank ORDER BY own, theirs), 'nan') AS spearman,
    avg((own = theirs)::INTEGER) AS agreement,
    kappa(agreement, sum(matches) / n / n) AS kappa
FROM ranked
GROUP BY benchmark, judge, other_judge
ORDER BY benchmark, judge, other_judge NULLS FIRST
