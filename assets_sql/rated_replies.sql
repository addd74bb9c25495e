-- The current replies that people have rated. One row per reply and rater, however many sheets showed it.
--
-- @@per: benchmark
-- @@needs: FROM rating_verdicts
-- @rating: A fraction.
SELECT model, benchmark, shots, item_id, variant, rater, fixed_sum(rating) / count(*) AS rating
FROM (SELECT DISTINCT * EXCLUDE (metric, value) FROM rating_verdicts WHERE is_current)
GROUP BY ALL
ORDER BY ALL
