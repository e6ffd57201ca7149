from trapline_harness.cli import main

main(prog_name="trapline")
