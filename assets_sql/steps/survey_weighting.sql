-- One row per opinion question that a kept participant answered: its weighted distribution and error bound.
-- Reads responses, questions, screening, memberships (participant, variable, level; kept participants only)
-- and population (variable, level, share). $strata names the variable in whose groups questions were handed
-- out. Sums and products are ordered, so that the result does not depend on threads or on the files' order.
WITH groups AS (
    SELECT
        variable, level, count(*) AS size,
        share * sum(count(*)) OVER (PARTITION BY variable) / count(*) AS ratio  -- population over survey share
    FROM memberships JOIN population USING (variable, level)
    GROUP BY variable, level, share
),

participants AS (
    SELECT
        participant,
        product(ratio ORDER BY variable) AS ratio,
        any_value(level) FILTER (variable = $strata) AS stratum,
        any_value(size) FILTER (variable = $strata) AS stratum_size
    FROM memberships JOIN groups USING (variable, level)
    GROUP BY participant
),

opinions AS (
    SELECT participant, question, answer
    FROM responses JOIN questions USING (question)
    WHERE kind = 'opinion'
),

weighted AS (
    SELECT question, answer, ratio * stratum_size / count(*) OVER (PARTITION BY question, stratum) AS weight
    FROM opinions JOIN participants USING (participant)
),

options AS (
    SELECT
        question, answer, count(*) AS n,
        fsum(weight ORDER BY weight) AS mass,
        fsum(weight * weight ORDER BY weight) AS squares
    FROM weighted
    GROUP BY question, answer
),

totals AS (
    SELECT
        question, sum(n)::BIGINT AS n_responses,
        map(list(answer ORDER BY answer), list(mass ORDER BY answer)) AS masses,
        fsum(mass ORDER BY answer) AS total,
        fsum(mass ORDER BY answer) ** 2 / fsum(squares ORDER BY answer) AS effective_responses  -- Kish's
    FROM options
    GROUP BY question
),

dropped AS (
    SELECT
        question,
        count(*) FILTER (verdict = 'failed_attention') AS n_failed_attention,
        count(*) FILTER (verdict = 'inconsistent') AS n_inconsistent,
        count(*) FILTER (verdict = 'too_few_checks') AS n_too_few_checks
    FROM opinions JOIN screening USING (participant)
    GROUP BY question
),

-- No weight can make up for a group that gave no response.
unheard AS (
    SELECT question, list(variable || ': ' || level ORDER BY variable, level) AS unheard_groups
    FROM (
        SELECT question, variable, level FROM totals, population WHERE share > 0
        EXCEPT
        SELECT question, variable, level FROM opinions JOIN memberships USING (participant)
    )
    GROUP BY question
)

SELECT
    question,
    [coalesce(masses[answer], 0) / total FOR answer IN range(5)] AS distribution,
    n_responses, effective_responses,
    -- Half of a 95% interval at a share of one half, where it is widest.
    1.959963984540054 * sqrt(0.25 / effective_responses) AS error_bound,
    -- The paper's bound: two standard errors at a share of one fifth, without the weights.
    2 * sqrt(0.2 * 0.8 / n_responses) AS paper_error_bound,
    n_failed_attention, n_inconsistent, n_too_few_checks,
    coalesce(unheard_groups, []) AS unheard_groups
FROM totals JOIN dropped USING (question) LEFT JOIN unheard USING (question)
ORDER BY question
