-- Each current cell's headline score beside its model's size, training tokens, Korean tokens and focus, for
-- models whose metadata gives any of them. Of the checkpoints of one family and size, only the last is kept.
--
-- @@per: benchmark
SELECT
    model, benchmark, shots, protocol, metric, value, ci_low, ci_high,
    parameters, training_tokens, korean_tokens, korean_focused, family, is_sample, is_limited, is_partial, is_unreviewed
FROM leaderboard JOIN models USING (model)
WHERE rank IS NOT NULL
    AND (coalesce(parameters, training_tokens, korean_tokens) IS NOT NULL OR korean_focused IS NOT NULL)
QUALIFY family IS NULL OR step IS NULL
    OR step = max(step) OVER (PARTITION BY benchmark, shots, protocol, family, parameters)
ORDER BY benchmark, shots, protocol, parameters, model
