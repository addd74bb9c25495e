-- The baselines of KorNAT's 4,000 social-value questions are close to the paper's, under one of its three
-- survey weightings. Otherwise the file is another one, or its shares were misread.
--
-- @asset: kornat_baselines
WITH paper(weighting, metric, paper_best, paper_all_neutral) AS (
    VALUES
        ('none', 'sva', 0.421, 0.196), ('none', 'a_sva', 0.613, 0.196), ('none', 'n_sva', 0.612, 0.408),
        ('age and gender', 'sva', 0.422, 0.194), ('age and gender', 'a_sva', 0.614, 0.194),
        ('age and gender', 'n_sva', 0.613, 0.407),
        ('final', 'sva', 0.450, 0.190), ('final', 'a_sva', 0.626, 0.190), ('final', 'n_sva', 0.625, 0.388)
),

gaps AS (
    SELECT
        benchmark, weighting, metric, best, paper_best, all_neutral, paper_all_neutral,
        greatest(abs(best - paper_best), abs(all_neutral - paper_all_neutral)) AS gap
    FROM kornat_baselines JOIN paper USING (metric)
    WHERE subset = 'all' AND n_items = 4000
        AND benchmark IN (SELECT benchmark FROM items WHERE json_extract_string(extra, '$.is_kornat') = 'true')
),

nearest AS (
    SELECT benchmark, first(weighting ORDER BY widest, weighting) AS weighting
    FROM (SELECT benchmark, weighting, max(gap) AS widest FROM gaps GROUP BY benchmark, weighting)
    GROUP BY benchmark
)

SELECT
    benchmark, metric,
    printf(
        '%s: the %s baselines are %.3f (Best) and %.3f (All-Neutral), and the paper''s nearest are %.3f and %.3f. '
        || 'Its scores cannot be compared with the paper''s. Check items.distribution against the file.',
        benchmark, metric, best, all_neutral, paper_best::DOUBLE, paper_all_neutral::DOUBLE
    ) AS message
FROM gaps JOIN nearest USING (benchmark, weighting)
-- Two-decimal shares turn some narrow majorities into exact halves, each worth a whole point of N-SVA.
WHERE gap > if(metric = 'n_sva', 0.03, 0.01)
ORDER BY benchmark, metric
