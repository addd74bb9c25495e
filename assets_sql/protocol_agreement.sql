-- Whether one model picks the same options under two protocols. One row per model, shot count and two benchmark
-- entries that read the same dataset, over the items that they share, unrotated and in their first repeat.
-- It is a description: nothing is tested across protocols.
--
-- @@per: dataset
-- @benchmark_a: The first entry.
-- @protocol_a: Its protocol.
-- @benchmark_b: The second entry.
-- @protocol_b: Its protocol.
-- @n_shared: The requests that both entries made: one per shared item and wording.
-- @n_answered: Those that were answered under both protocols.
-- @agreement: The share of n_answered with the same option picked.
-- @kappa: Cohen's kappa of those picks. NULL where both always pick the same one option.
-- @accuracy_a: Accuracy on n_shared under protocol_a. NULL for a survey.
-- @accuracy_b: The same under protocol_b.
WITH pairs AS MATERIALIZED (
    SELECT
        model, dataset, shots, a.is_sample, row_number() OVER () AS pair,
        a.benchmark AS benchmark_a, a.protocol AS protocol_a, b.benchmark AS benchmark_b, b.protocol AS protocol_b
    FROM current_cells a JOIN current_cells b USING (model, dataset, shots)
    WHERE a.protocol < b.protocol
),

picks AS MATERIALIZED (
    SELECT pair, is_first, item_id, wording, answer, gold, content
    FROM scores
    JOIN (
        SELECT pair, model, shots, unnest([benchmark_a, benchmark_b]) AS benchmark, unnest([true, false]) AS is_first
        FROM pairs
    ) USING (model, benchmark, shots)
    JOIN (
        SELECT benchmark, item_id, gold, hash(question, choices) AS content FROM items WHERE len(choices) > 0
    ) USING (benchmark, item_id)
    WHERE rotation = 0 AND repeat = 0 AND metric IN ('accuracy', 'sva')
),

confusion AS MATERIALIZED (
    SELECT
        pair, a.answer AS answer_a, b.answer AS answer_b, count(*) AS n,
        count(a.gold) AS n_keyed,
        count(*) FILTER (a.answer = a.gold) AS right_a,
        count(*) FILTER (b.answer = b.gold) AS right_b
    FROM picks a JOIN picks b USING (pair, item_id, wording, content)
    WHERE a.is_first AND NOT b.is_first
    GROUP BY ALL
),

by_chance AS (
    SELECT pair, sum(a.n * b.n) AS matches
    FROM confusion a JOIN confusion b USING (pair)
    WHERE a.answer_a = b.answer_b AND a.answer_b IS NOT NULL AND b.answer_a IS NOT NULL
    GROUP BY pair
),

counts AS (
    SELECT
        pair, sum(n)::BIGINT AS n_shared,
        sum(if(answer_a IS NULL OR answer_b IS NULL, 0, n))::BIGINT AS n_answered,
        sum(if(answer_a = answer_b, n, 0)) / nullif(n_answered, 0) AS agreement,
        sum(right_a) / nullif(sum(n_keyed), 0) AS accuracy_a,
        sum(right_b) / nullif(sum(n_keyed), 0) AS accuracy_b
    FROM confusion
    GROUP BY pair
)

SELECT
    model, dataset, shots, benchmark_a, protocol_a, benchmark_b, protocol_b, n_shared, n_answered, agreement,
    kappa(agreement, coalesce(matches, 0) / nullif(n_answered, 0) ** 2) AS kappa,
    accuracy_a, accuracy_b, is_sample
FROM pairs JOIN counts USING (pair) LEFT JOIN by_chance USING (pair)
ORDER BY benchmark_a, benchmark_b, shots, model
