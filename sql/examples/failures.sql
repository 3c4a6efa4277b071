-- Failed runs by cause, each with one run to look into.
SELECT campaign, benchmark, outcome, count(*) AS runs, min(run) AS example
FROM results
WHERE state <> 'ok'
GROUP BY campaign, benchmark, outcome
ORDER BY campaign, runs DESC, benchmark, outcome
