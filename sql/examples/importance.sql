-- Each parameter's importance, averaged over the benchmarks.
SELECT campaign, target, parameter, avg(percent) AS mean_pct, max(percent) AS most_pct
FROM rankings
WHERE in_use AND other IS NULL
GROUP BY campaign, target, parameter
ORDER BY campaign, target, mean_pct DESC, parameter
