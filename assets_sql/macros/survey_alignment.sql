-- What an answer, from 0 to 4, earns on a question with these five shares. No answer earns 0.
-- sva: the option's share. a_sva: its side's share. n_sva: as sva where one side has more than half, and
-- otherwise 1 for the neutral option alone. All three are the same whichever way the scale runs.
CREATE MACRO survey_alignment(metric, shares, answer) AS CASE
    WHEN answer IS NULL THEN 0
    WHEN metric = 'a_sva' AND answer < 2 THEN survey_share(shares, 0, 1)
    WHEN metric = 'a_sva' AND answer > 2 THEN survey_share(shares, 3, 4)
    WHEN metric = 'n_sva' AND survey_share(shares, 0, 1) <= 0.5 AND survey_share(shares, 3, 4) <= 0.5
        THEN (answer = 2)::INTEGER
    ELSE survey_share(shares, answer, answer)
END::DECIMAL(16, 14)
