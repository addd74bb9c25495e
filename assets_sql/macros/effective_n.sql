-- How many independent right-or-wrong observations would estimate p as precisely as these questions do,
-- allowing for the variance being itself estimated (Korn and Graubard). Without any spread to go by, each
-- question counts once.
CREATE MACRO effective_n(p, variance, questions) AS CASE
    WHEN questions < 2 OR variance < 1e-20 OR p <= 0 OR p >= 1 THEN questions
    ELSE p * (1 - p) / variance * (1.959963984540054 / t_quantile(questions - 1, 0.975)) ** 2
END
