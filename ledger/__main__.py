from evalledger.cli import program

program(prog_name="evalledger")
