-- Items for which at least three models, and 80% of those that answered, prefer the same wrong option. Check
-- their labels. A model has one vote: the option that most of its answers picked, over its current cells.
-- Baselines do not vote, and the checkpoints of one family count as one model.
--
-- @@per: benchmark
-- @answer: The option that the models prefer, from 0.
-- @answer_text: Its text.
-- @n_agreeing: The models that prefer it.
-- @n_models: The models that answered the item.
-- @share: n_agreeing over n_models.
WITH voters AS (
    SELECT
        model, benchmark, shots,
        dense_rank() OVER (ORDER BY if(step IS NULL OR family IS NULL, [model], ['family', family])) AS voter
    FROM current_cells JOIN models USING (model)
    WHERE backend <> 'baseline'
),

picks AS (
    SELECT benchmark, item_id, voter, answer, count(*) AS n
    FROM scores JOIN voters USING (model, benchmark, shots)
    WHERE metric = 'accuracy' AND answer IS NOT NULL
    GROUP BY ALL
),

votes AS (
    SELECT benchmark, item_id, if(2 * max(n) > sum(n), arg_max(answer, n), NULL) AS answer
    FROM picks
    GROUP BY benchmark, item_id, voter
),

tallies AS (
    SELECT
        benchmark, item_id, answer, count(*) AS n_agreeing,
        (sum(count(*)) OVER (PARTITION BY benchmark, item_id))::BIGINT AS n_models
    FROM votes
    GROUP BY benchmark, item_id, answer
)

SELECT
    benchmark, item_id, subset, question, gold, choices[gold + 1] AS gold_text, answer,
    choices[answer + 1] AS answer_text, n_agreeing, n_models, n_agreeing / n_models AS share, is_sample
FROM tallies JOIN items USING (benchmark, item_id)
WHERE answer <> gold AND n_agreeing >= 3 AND 5 * n_agreeing >= 4 * n_models
ORDER BY benchmark, share DESC, n_models DESC, item_id
