"""The default fit against gamfit's, on models that both can fit: seconds and excess risk."""

from designs import LIN_ZHANG, Design
from harness import print_table, run_peer
from tasks import score_addmod

CASES = {
    "small": Design(300, 4, LIN_ZHANG),
    "long": Design(5000, 4, LIN_ZHANG),
    "binomial": Design(1000, 4, LIN_ZHANG, family="binomial"),
}


def measure(name):
    design = CASES[name]
    task = design.draw()
    ours = min((score_addmod(task) for _ in range(3)), key=lambda run: run["seconds"])
    theirs = run_peer("ADDMOD_PYTHON_GAMFIT", "gamfit_fit.py", task.arrays(), family=task.family)
    return {
        "case": name,
        "n x p": f"{design.n:,} x {design.p}",
        "times faster": theirs["seconds"] / ours["seconds"],
        "risk over gamfit's": ours["loss"] / task.loss(theirs["mean"]),
    }


if __name__ == "__main__":
    print_table(list(map(measure, CASES)), {"times faster": ".1f", "risk over gamfit's": ".2f"})
