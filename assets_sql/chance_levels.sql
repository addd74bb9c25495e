-- Accuracy against guessing. One row per current multiple-choice cell and subset, and one for all its items.
--
-- @@per: benchmark
-- @subset: A subset, or all.
-- @value: The accuracy.
-- @chance: What picking options at random would score.
-- @verdict: above or below chance, or chance where the 95% interval holds it.
WITH options AS (
    SELECT benchmark, unnest([subset, 'all']) AS subset, len(choices) AS options
    FROM items
    WHERE gold IS NOT NULL AND len(choices) > 0
),

-- A rotated item is asked once per option, and so weighs more.
levels AS (
    SELECT benchmark, subset, fixed_sum(1 / options) / count(*) AS plain, count(*) / sum(options) AS rotated
    FROM options
    GROUP BY benchmark, subset
),

rotating AS (
    SELECT DISTINCT model, benchmark, shots, true AS rotates FROM scores WHERE rotation = 1
)

SELECT
    model, benchmark, shots, protocol, subset, metric, value, ci_low, ci_high,
    round(if(rotates, rotated, plain), 12) AS chance,
    CASE WHEN ci_low > chance THEN 'above' WHEN ci_high < chance THEN 'below' ELSE 'chance' END AS verdict,
    n_items, is_sample
FROM metrics
SEMI JOIN current_cells USING (model, benchmark, shots)
JOIN levels USING (benchmark, subset)
LEFT JOIN rotating USING (model, benchmark, shots)
WHERE metric IN ('accuracy', 'accuracy_norm')
ORDER BY benchmark, shots, model, metric, subset
