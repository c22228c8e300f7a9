"""summary.py REPORTS SECONDS [FAILED_STEP...]: adds up the JUnit reports of the passes in one line."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

OUTCOMES = {"failure": "failed", "error": "failed", "skipped": "skipped"}


def outcome(case: ElementTree.Element) -> str:
    return next((OUTCOMES[child.tag] for child in case if child.tag in OUTCOMES), "passed")


def main(reports: str, seconds: str, *failed_steps: str) -> int:
    cases = (
        case for path in Path(reports).glob("*.xml") for case in ElementTree.parse(path).iter("testcase")
    )
    counts = Counter(map(outcome, cases))
    if failed_steps:
        print("steps that failed:", ", ".join(failed_steps))
        counts["errors"] = len(failed_steps)
    totals = [f"{counts[name]} {name}" for name in ("failed", "passed", "skipped", "errors") if counts[name]]
    print(f"===== {', '.join(totals)} in {seconds}.00s =====")
    return 1 if failed_steps or counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
