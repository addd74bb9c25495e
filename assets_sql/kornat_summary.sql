-- One row per cell, subset and metric of KorNAT and of opinion sets: the mean and the spread over the
-- wordings of the instruction, as KorNAT's paper reports them, beside the scores to judge them by.
--
-- @@per: benchmark
-- @@needs: FROM cells WHERE benchmark_type = 'kornat_knowledge' OR headline_metric = 'sva'
-- @model: The model's name in korbench.yaml.
-- @benchmark: The benchmark's name in korbench.yaml.
-- @shots: How many worked examples each prompt shows.
-- @protocol: label, option_text or generate. Results are not comparable across protocols.
-- @subset: A subset; all pools them; or <prefix>:<name>, such as type:knowledge.
-- @metric: sva, a_sva, n_sva, or a kind of accuracy.
-- @mean: The mean over the wordings, which is the value in metrics.
-- @spread: The population standard deviation over the wordings. It is no sampling error.
-- @by_wording: The score under each wording, in order.
-- @ci_low: The lower end of the mean's 95% interval, which is over questions.
-- @ci_high: The upper end of that interval.
-- @best: The highest score that the survey allows. NULL for knowledge, and for a stale cell.
-- @all_neutral: The score of always picking the middle option. NULL for knowledge, and for a stale cell.
-- @reference: 0.6, the pass mark that KorNAT sets for knowledge. NULL for opinions.
-- @reaches_reference: Whether the mean is at least the reference.
-- @n_items: Distinct questions.
-- @n: Responses, over all wordings.
-- @n_unanswered: Those of n with no usable answer. They score 0.
-- @n_refused: Those of n_unanswered that were refusals.
-- @n_invalid: Those of n_unanswered that could not be read.
-- @is_sample: True for korbench's model-written sample, which is no benchmark.
-- @is_limited: True if `limit` left items out.
-- @is_partial: True if subsets or rows of the published benchmark are absent.
-- @is_unreviewed: True if the items come from a draft with `reviews: 0`.
-- @is_complete: False while a request that failed in transport awaits its retry.
-- @is_stale: True if something that the result depends on has changed since.
WITH chosen AS (
    SELECT
        model, benchmark, shots, protocol, is_limited, is_partial, is_unreviewed, is_complete, is_stale,
        if(benchmark_type = 'kornat_knowledge', 0.6, NULL)::DOUBLE AS reference
    FROM cells
    WHERE benchmark_type = 'kornat_knowledge' OR headline_metric = 'sva'
),

observations AS (
    SELECT
        model, benchmark, shots, protocol, metric, wording, value,
        unnest(['all', scores.subset] || coalesce(items.groups, [])) AS subset
    FROM scores
    JOIN chosen USING (model, benchmark, shots, protocol)
    LEFT JOIN items USING (benchmark, item_id)
),

wordings AS (
    SELECT
        model, benchmark, shots, protocol, subset, metric, wording,
        sum(value::DECIMAL(28, 14))::DOUBLE / count(*) AS score
    FROM observations
    GROUP BY model, benchmark, shots, protocol, subset, metric, wording
),

spreads AS (
    SELECT
        model, benchmark, shots, protocol, subset, metric,
        stddev_pop(score ORDER BY wording) AS spread,
        list(score ORDER BY wording) AS by_wording
    FROM wordings
    GROUP BY model, benchmark, shots, protocol, subset, metric
)

SELECT
    model, benchmark, shots, protocol, subset, metric,
    value AS mean, spread, by_wording, ci_low, ci_high,
    -- The baselines are those of today's items, which a stale cell may not have seen.
    if(is_stale, NULL, best) AS best,
    if(is_stale, NULL, all_neutral) AS all_neutral,
    reference, value >= reference AS reaches_reference,
    metrics.n_items, n, n_unanswered, n_refused, n_invalid,
    metrics.is_sample, is_limited, is_partial, is_unreviewed, is_complete, is_stale
FROM spreads
JOIN metrics USING (model, benchmark, shots, protocol, subset, metric)
JOIN chosen USING (model, benchmark, shots, protocol)
LEFT JOIN kornat_baselines USING (benchmark, subset, metric)
ORDER BY benchmark, shots, protocol, subset, metric, mean DESC, model
