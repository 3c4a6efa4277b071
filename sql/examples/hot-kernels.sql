-- Each kernel's share of its benchmark's cycles.
SELECT campaign, benchmark, kernel, count(*) AS launches,
       100 * sum(cycles) / sum(sum(cycles)) OVER (PARTITION BY campaign, benchmark) AS cycles_pct,
       sum(instructions) / sum(cycles) AS ipc
FROM kernels
WHERE cycles > 0
GROUP BY campaign, benchmark, kernel
ORDER BY campaign, benchmark, cycles_pct DESC
