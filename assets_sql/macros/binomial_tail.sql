-- The probability of at least k successes in n trials. Neither need be a whole number.
CREATE MACRO binomial_tail(k, n, p) AS if(k <= 0, 1, beta_cdf(k, n - k + 1, p))
