"""The examples at the foot of each command's help."""

import typer

EXAMPLES = {
    "demo": ["--dir demo"],
    "init": ["", "mine.toml --kind command"],
    "check": ["campaign.toml"],
    "run": ["campaign.toml --dry-run", "campaign.toml --workers 16 --detach"],
    "resume": ["gtx480", "gtx480 --cluster local"],
    "status": ["gtx480 --watch"],
    "stop": ["gtx480", "gtx480 --now"],
    "retry": ["gtx480 --outcome timeout"],
    "gc": ["--older-than 30d --dry-run"],
    "cluster up": ["campaign.toml"],
    "cluster status": ["", "lab --json"],
    "cluster down": ["lab"],
    "cluster join": ["tls://head:8786 --certificates certificates --slots 8"],
    "show": ["6424a7c4"],
    "logs": ["6424a7c4 --attempt 1"],
    "rerun": ["6424a7c4 --dir again"],
    "parse": ["run.log --power accelwattch_power_report.log --json"],
    "query": ['"SELECT benchmark, max(ips) FROM results GROUP BY 1"', "--example list"],
    "results": ['gtx480 --where "L1D>=16" --sort -ips --limit 10', "gtx480 --out runs.xlsx"],
    "diff": ["stock mine", "gtx480:L1D=8 gtx480:L1D=32 --predict"],
    "list": ["--format json"],
    "import": ["runs.csv --campaign old --target ips --space qig", "logs/ --campaign volta"],
    "export": ["gtx480 --out gtx480.db"],
    "merge": ["gtx480.db --db postgresql://lab@db/sweeps"],
    "train": ["gtx480", "--all"],
    "predict": ["gtx480 designs.csv --target power_w"],
    "explain": ["gtx480 --benchmark bfs", "gtx480 --method qig --across average"],
    "models": ["gtx480 --target ips"],
    "validate": ["gtx480 --benchmark bfs --plackett-burman"],
    "study learners": ["gtx480 --rows 30"],
    "study curve": ["gtx480 --start 20 --step 10"],
    "study case": ["gtx480 --benchmark bfs --simulate"],
    "optimize": [
        'gtx480 --maximize ips --where "power_w <= 60"',
        "gtx480 --maximize ips --minimize power_w",
    ],
    "report": ["gtx480 --out report.html"],
    "plot": ["gtx480 --list", "gtx480 importance --format svg"],
    "compare": ["cpu.csv gpu.csv"],
    "power evaluate": ["measured.csv --target power_w --group program"],
    "power predict": ["measured.csv new.csv"],
    "power cap": ["150 measured.csv new.csv --confidence 0.95"],
    "power best": ["measured.csv"],
    "power import": ["bfs-ncu.csv bfs-smi.csv --name bfs --out measured.csv --append"],
    "power reset": [""],
}


def add_examples(app: typer.Typer, within: tuple[str, ...] = ()) -> None:
    for command in app.registered_commands:
        assert command.callback
        name = " ".join([*within, command.name or command.callback.__name__])
        lines = (f"  warpsweep {name} {words}".rstrip() for words in EXAMPLES[name])
        command.epilog = "\n".join(["Examples:", *lines])
    for group in app.registered_groups:
        assert group.typer_instance
        named = (group.name,) if isinstance(group.name, str) else ()
        add_examples(group.typer_instance, (*within, *named))
