"""usage: check_manual.py BUILD [PAGE...]. Runs what the manual and --help show. It needs root."""

import csv
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shown_commands import Command, calls_in, shown_commands
from stage import Stage

SOURCE = Path(__file__).resolve().parents[2]

# Only addrtop is confined to the page's own processes, so perf may just read.
RUN = re.compile(r"(addrtop|curl|echo|export|flamegraph\.pl|go tool pprof|grep|head|mkdir|perf (report|script)"
                 r"|mpirun -n \d+ addrtop|sleep|sqlite3|build/tools/(demo|demo_padded|cold_reads))( |$)")
# These build, or change the host. The install test and tools/test --fresh run their like.
# srun needs a cluster.
NOT_RUN = {"apt", "c++", "cc", "cmake", "gfortran", "ldconfig", "perf", "setcap", "srun", "sysctl",
           "systemctl", "systemd-sysusers"}


def excuses(addrtop: Path) -> list[str]:
    """The errors that a good command may end with on this host."""
    listed = subprocess.check_output([addrtop, "list", "--format", "csv"], text=True).splitlines()
    available = {row["name"] for row in csv.DictReader(listed) if row["available"] == "true"}
    patterns = ["missing hardware"]
    if not available & {"pebs", "ibs", "spe"}:
        patterns.append("--min-latency needs latencies, and the timer source has none")
    if "intel_pt" not in available:
        patterns.append("--lead-up has no source of branches")
    if not any(Path("/sys/bus/event_source/devices").glob("uncore_imc*")):
        patterns.append("unknown PMU 'imc'")
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        patterns.append("perf_event_paranoid is")
    return patterns


def fault_of_unrun(call: list[str], build: Path) -> str | None:
    """For a command that is too slow or too far-reaching to run, checks what it names."""
    program = call[0]
    if program.startswith("build/"):
        is_made = program.endswith(".deb") or (build / program.removeprefix("build/")).exists()
        return None if is_made else f"the build has no {program}"
    if program.startswith("tools/"):
        script = SOURCE / program
        if not script.exists():
            return f"there is no {program}"
        if call[1:] and call[1].startswith("--") and call[1] not in script.read_text():
            return f"{program} has no flag {call[1]}"
        return None
    if program in NOT_RUN or RUN.match(" ".join(call)):
        return None
    return f"{program} is in neither RUN nor NOT_RUN of {Path(__file__).name}"


def broken_links() -> list[str]:
    faults = []
    for page in [*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                faults.append(f"{page.relative_to(SOURCE)}: nothing is at {path}#{anchor}")
    return faults


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    os.environ.pop("SUDO_UID", None)
    faults = broken_links()
    to_run: dict[str, list[Command]] = {}
    unrun = 0
    for page, commands in shown_commands(SOURCE, build / "addrtop").items():
        if sys.argv[2:] and page not in sys.argv[2:]:
            continue
        for command in commands:
            calls = calls_in(command.text)
            if all(RUN.match(" ".join(call)) for call in calls):
                to_run.setdefault(page, []).append(command)
                continue
            unrun += 1
            faults += [f"{command.place}: {fault}" for call in calls
                       if (fault := fault_of_unrun(call, build))]

    with tempfile.TemporaryDirectory(prefix="addrtop-manual-") as folder:
        stage = Stage(Path(folder), SOURCE, build)
        with ThreadPoolExecutor(4) as pool:
            pages = pool.map(stage.run, to_run.keys(), to_run.values())
            results = [result for page_results in pages for result in page_results]

    excuse = re.compile("|".join(excuses(build / "addrtop")))
    for result in results:
        if result.status == 0:
            continue
        what = f"{result.command.place}: {result.command.text}"
        last_lines = "\n".join(result.errors.splitlines()[-2:])
        if result.status in (1, 2) and (reason := excuse.search(last_lines)):
            print(f"SKIPPED {what}: {reason[0]}")
        else:
            faults.append(f"{what}\nended with status {result.status}\n{result.errors}")

    for fault in faults:
        print("FAILED", fault)
    succeeded = sum(result.status == 0 for result in results)
    print(f"{succeeded} of {len(results)} commands succeeded; {unrun} more were only looked at")
    return 1 if faults or succeeded == 0 else 0


if __name__ == "__main__":
    sys.exit(main())
