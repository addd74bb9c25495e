-- Each verdict beside the length of the reply and people's rating of it. One row per row of judgements that
-- has a score, in cells that are not stale.
--
-- @@per: benchmark
-- @@needs: FROM judgements
-- @score: The verdict, on the judge's scale.
-- @length: The reply's characters, without its thinking.
-- @rating: The mean of people's ratings, on the same scale. NULL if nobody has rated the reply.
WITH people AS (
    SELECT model, benchmark, shots, item_id, variant, fixed_sum(rating) / count(*) AS rating
    FROM rated_replies
    GROUP BY ALL
),

replies AS (
    SELECT
        model, benchmark, shots, item_id, variant,
        length(response) - if(contains(response, reasoning), length(reasoning), 0) AS length
    FROM predictions
    SEMI JOIN judgements USING (model, benchmark, shots)
)

SELECT
    model, benchmark, shots, item_id, variant, turn, judge, is_swapped, score, length,
    round(rating * coalesce(scale_top, 1), 8) AS rating
FROM judgements
JOIN cells USING (model, benchmark, shots)
LEFT JOIN replies USING (model, benchmark, shots, item_id, variant)
LEFT JOIN people USING (model, benchmark, shots, item_id, variant)
WHERE score IS NOT NULL AND NOT is_stale
ORDER BY benchmark, model, shots, item_id, variant, judge, is_swapped
