"""The command line: a convergence study of a built-in family."""

import argparse
import inspect
import re
import sys
from pathlib import Path
from typing import Any

from capacity.results.solution import NotConverged
from capacity.study import converge
from capacity.study.sweep import METHODS
from channels import families

EXAMPLES = """A parameter takes one number, which fixes it, or two, which are its range:

  python -m capacity bernoulli --k 1 10 100 1000 10000 --plot convergence.png
  python -m capacity poisson --rate 0 20 --background 3 --k 1 10 100
  python -m capacity normal --mean -5 5 --sd 1
"""
# argparse would take -1e3 and -inf for options.
NEGATIVE_NUMBER = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="python -m capacity",
        description="Capacity-achieving priors for growing k, beside their limit.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = top.add_subparsers(title="families", metavar="FAMILY", required=True)
    for name in families.__all__:
        if (family := getattr(families, name)) is families.Family:
            continue
        word = re.sub(r"\B([A-Z])", r"-\1", name).lower()
        aliases = sorted({word.replace("-", "_"), name.lower()} - {word})
        summary = inspect.getdoc(family)
        command = commands.add_parser(word, aliases=aliases, help=summary, description=summary)
        command.set_defaults(family=family)
        for parameter in inspect.signature(family).parameters.values():
            ranged = parameter.name in getattr(family, "legal", ())
            command.add_argument(
                f"--{parameter.name}",
                type=float,
                nargs="+" if ranged else None,
                required=parameter.default in (parameter.empty, None),
                default=argparse.SUPPRESS,
                help="a number, or the two ends of a range" if ranged else "a number",
            )
        add = command.add_argument
        add("--k", type=float, nargs="+", default=[1, 10, 100], help="sample sizes (1 10 100)")
        add("--tol", type=float, help="the gap to reach, in nats")
        add("--method", choices=METHODS, default="auto", help="the solver (auto)")
        add("--plot", type=Path, metavar="FILE", help="where to save the picture")
    return top


def main(arguments: list[str]) -> None:
    top = parser()
    given: dict[str, Any] = vars(
        top.parse_args([" " * bool(NEGATIVE_NUMBER.match(word)) + word for word in arguments])
    )
    family, ks, tol, method, path = map(given.pop, ("family", "k", "tol", "method", "plot"))
    if path and not path.parent.is_dir():
        top.error(f"--plot: the folder {path.parent} does not exist.")
    settings = {n: v[0] if isinstance(v, list) and len(v) == 1 else v for n, v in given.items()}
    try:
        study = converge(family(**settings), ks, tol=tol, method=method)
        print(study)
        if path:
            study.plot()[0].figure.savefig(path, dpi=150)
            print(f"Saved the picture to {path}")
    except (ValueError, TypeError, OSError, NotConverged, KeyboardInterrupt) as error:
        if hasattr(error, "study"):
            print(error.study)
        sys.exit(f"error: {str(error) or 'interrupted'}")


if __name__ == "__main__":
    main(sys.argv[1:])
