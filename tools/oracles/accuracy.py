"""Prints how many of the timer's samples get an address and a type, and how many of those are right."""

import argparse
from pathlib import Path

from address_table import CASES, print_address_tables
from kernel_table import KERNEL_CASES, print_kernel_table
from kernel_type_table import KERNEL_TYPE_CASES, print_kernel_type_table
from subjects import SUBJECTS
from type_table import TypeOptions, print_type_table

TABLES = {"addresses": [*CASES, *KERNEL_CASES], "types": [*SUBJECTS, *KERNEL_TYPE_CASES]}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/accuracy", description=__doc__)
    parser.add_argument("table", nargs="?", choices=TABLES, help="the table to print (both)")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    known = [name for names in TABLES.values() for name in names]
    listed = "; ".join(f"for {table}: {' '.join(names)}" for table, names in TABLES.items())
    parser.add_argument("--only", nargs="+", choices=known, metavar="PROGRAM", help=listed)
    types = parser.add_argument_group("for types")
    types.add_argument(
        "--verbose", "-v", nargs="?", type=int, const=15, default=0, metavar="N",
        help="list the N commonest untyped, wrong and unchecked instructions (15)",
    )
    types.add_argument("--keep", type=Path, help="where builds and recordings stay (build/accuracy)")
    types.add_argument("--again", action="store_true", help="judge the kept recordings, and sample nothing")
    types.add_argument("--addrtop", type=Path, help="the program to judge (build/addrtop)")
    options = parser.parse_args()
    for name in options.only or []:
        if options.table and name not in TABLES[options.table]:
            parser.error(f"the table of {options.table} has only: {' '.join(TABLES[options.table])}")
    return options


def main() -> None:
    options = parse_options()
    build = options.build.resolve()

    def chosen(table: str) -> list[str]:
        names = TABLES[table] if options.table in (None, table) else []
        return [name for name in names if not options.only or name in options.only]

    for cases, print_table in ((CASES, print_address_tables), (KERNEL_CASES, print_kernel_table)):
        if names := [name for name in chosen("addresses") if name in cases]:
            print_table(build, names)
            print()
    addrtop = (options.addrtop or build / "addrtop").resolve()
    if names := [name for name in chosen("types") if name in SUBJECTS]:
        keep = (options.keep or build / "accuracy").resolve()
        print_type_table(names, TypeOptions(addrtop, keep, options.again, options.verbose))
    # No recording of the kernel is kept, since it holds its answers.
    if names := [name for name in chosen("types") if name in KERNEL_TYPE_CASES and not options.again]:
        print()
        print_kernel_type_table(addrtop, names, options.verbose)


if __name__ == "__main__":
    main()
