-- The two-sided p-value of a t statistic.
CREATE MACRO t_test_p(estimate, variance, degrees) AS 2 * t_cdf(degrees, -abs(estimate) / sqrt(variance))
