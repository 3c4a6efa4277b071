"""The files of Accel-Sim's job scripts: tables of statistics, and benchmark suites."""
